"""Executing a chapter, and writing its figures and tables as files."""

import sys
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
import pandas as pd
from myst_nb.ext.glue import extract_glue_data_cell

from thesis_lib.publishing import notebooks
from thesis_lib.publishing.export.labels import find_figures, find_tables
from thesis_lib.publishing.export.latex import format_latex_table
from thesis_lib.publishing.export.markdown import (
    find_directives,
    format_spans,
    parse_caption,
    parse_table,
)
from thesis_lib.reporting.csv_tables import write_csv_table
from thesis_lib.utils.files import BookError
from thesis_lib.utils.output_keys import EXPORT_VARIABLE, FIGURE_FORMATS, THIS_RUN_KEY


def export_chapters(
    overrides_by_chapter: dict[str, dict[str, Any]],
    labels_by_chapter: Mapping[str, Collection[str] | None],
    directory: Path,
) -> None:
    """Call `export_chapter` for each chapter, in parallel if none of them trains."""
    export = partial(_export_selection, labels_by_chapter, directory)
    notebooks.map_chapters(export, overrides_by_chapter)


def _export_selection(
    labels_by_chapter: Mapping[str, Collection[str] | None],
    directory: Path,
    chapter: str,
    overrides: dict[str, Any],
) -> None:
    export_chapter(chapter, overrides, labels_by_chapter[chapter], directory)


def export_chapter(
    chapter: str, overrides: dict[str, Any], labels: Collection[str] | None, directory: Path
) -> None:
    """Write the figures and tables with `labels` to `directory`, or all of them if it is None.

    Raises:
        BookError: The chapter fails, or the cell of a figure in `labels` draws nothing. If
            `labels` is None, such a figure is skipped.
    """
    notebook = notebooks.inject_parameters(chapter, overrides)
    figures = _select_labels(find_figures(notebook), labels)
    _insert_capture_calls(notebook, figures)
    has_tables = labels is None or bool(set(labels) - figures.keys())
    if not has_tables:  # a table's caption may quote a later cell, but a figure needs none
        del notebook.cells[max(map(notebook.cells.index, figures.values())) + 1 :]
    with TemporaryDirectory(dir=directory) as name:
        capture_directory = Path(name)
        notebook = notebooks.run_notebook(notebook, chapter, **{EXPORT_VARIABLE: name})
        for label, cell in _select_labels(find_figures(notebook), labels).items():
            paths = [capture_directory / f"{label}.{each}" for each in FIGURE_FORMATS]
            if paths[0].exists():
                for path in paths:
                    path.rename(directory / path.name)
            else:
                _report_missing_figure(label, cell, is_required=labels is not None)
        if has_tables:
            _write_tables(notebook, chapter, labels, capture_directory, directory)


def _report_missing_figure(label: str, cell: nbformat.NotebookNode, is_required: bool) -> None:
    if any("data" in output for output in cell.outputs):
        raise BookError(f"The cell of {label} displays a figure that pyplot did not create.")
    message = f"{label} is not drawn with these parameters"
    if is_required:
        condition = cell.source.partition("\n")[0]
        raise BookError(f"{message}. Its cell begins `{condition}`. Set that parameter with -p.")
    print(f"{message}; skipping it.", file=sys.stderr)


def _select_labels[T](items: dict[str, T], labels: Collection[str] | None) -> dict[str, T]:
    return {label: item for label, item in items.items() if labels is None or label in labels}


def _insert_capture_calls(
    notebook: nbformat.NotebookNode, figures: dict[str, nbformat.NotebookNode]
) -> None:
    setup = "from thesis_lib.reporting import capture as _capture\n_capture.track_figures()"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(setup))
    for label, cell in figures.items():
        cell.source += f"\n_capture.save_figure({label!r})"


def _write_tables(
    notebook: nbformat.NotebookNode,
    chapter: str,
    labels: Collection[str] | None,
    capture_directory: Path,
    directory: Path,
) -> None:
    glued_markdown, glued_text = _read_glued_outputs(notebook)
    captured_paths = {path.stem: path for path in capture_directory.glob("*.csv")}
    tables = {}  # label -> caption, glue key (empty for a static table) and Markdown
    for label, directive in find_tables(notebook).items():
        if glue := next(find_directives(directive.body, "glue:md"), None):
            tables[label] = directive.argument, glue.argument, glued_markdown[glue.argument]
        else:
            markdown = directive.markdown if directive.name == "list-table" else directive.body
            tables[label] = directive.argument, "", markdown
    for key in captured_paths.keys() - {key for _, key, _ in tables.values()}:  # unlabelled
        label = f"table-{chapter.partition('_')[2]}-{key}".replace("_", "-")
        tables.setdefault(label, ("", key, glued_markdown[key]))

    for label, (caption, key, markdown) in _select_labels(tables, labels).items():
        table = parse_table(markdown, glued_text)
        latex = format_latex_table(table, parse_caption(caption, glued_text))
        (directory / f"{label}.tex").write_text(latex, "utf-8")
        if key in captured_paths:
            (directory / f"{label}.csv").write_bytes(captured_paths[key].read_bytes())
        else:
            header, *body = ([format_spans(cell) for cell in row] for row in table.rows)
            write_csv_table(pd.DataFrame(body, columns=header), directory, label)


def _read_glued_outputs(notebook: nbformat.NotebookNode) -> tuple[dict[str, str], dict[str, str]]:
    """Return the Markdown and the plain text by glue key. A table includes the current run."""
    markdown, text = {}, {}
    for cell in notebook.cells:
        for key, output in extract_glue_data_cell(cell):
            markdown[key] = output.data.get("text/markdown")
            text[key] = output.data.get("text/plain")
        for output in cell.get("outputs", []):
            marker = output.get("metadata", {}).get(THIS_RUN_KEY, {})
            if "table" in marker:
                markdown[marker["table"]] = marker["markdown"]
    return markdown, text
