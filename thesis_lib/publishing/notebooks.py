"""Executing one chapter's notebook with papermill, and saving it with a digest of its inputs."""

import base64
import hashlib
import io
import json
import logging
import multiprocessing
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import filterfalse
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jupytext
import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from PIL import Image
from tqdm import tqdm

from thesis_lib.utils.files import BookError, write_atomically
from thesis_lib.utils.output_keys import THIS_RUN_KEY
from thesis_lib.utils.paths import LIBRARY_DIRECTORY, get_book_directory


class _CurrentPythonKernelManager(AsyncKernelManager):
    """Start the kernel with `sys.executable`, ignoring any `python3` kernelspec of the user's."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)


def read_source(chapter: str) -> nbformat.NotebookNode:
    """Return the notebook in the chapter's Markdown source, which has no outputs."""
    return jupytext.read(get_book_directory() / "notebooks" / f"{chapter}.md")


def inject_parameters(chapter: str, overrides: dict[str, Any]) -> nbformat.NotebookNode:
    """Return the chapter's notebook with a cell that sets `overrides`."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # run_notebook reports failures
    return papermill.execute_notebook(read_source(chapter), None, overrides, prepare_only=True)


def map_chapters(
    execute: Callable[[str, dict[str, Any]], None], overrides_by_chapter: dict[str, dict[str, Any]]
) -> None:
    """Call `execute(chapter, overrides)` for each chapter.

    Training uses every core, so chapters run in parallel only if they just draw records.
    """
    chapters, all_overrides = overrides_by_chapter.keys(), overrides_by_chapter.values()
    worker_count = min(len(chapters), os.cpu_count() or 1)
    if worker_count > 1 and all(each == {"profile": "reference"} for each in all_overrides):
        with ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(execute, chapters, all_overrides))
    else:
        for chapter, overrides in overrides_by_chapter.items():
            execute(chapter, overrides)


def execute_chapter(
    chapter: str, overrides: dict[str, Any], directory: Path, **environment: str
) -> Path:
    """Execute `chapter`, save the notebook in `directory`, and return its path."""
    notebook = run_notebook(inject_parameters(chapter, overrides), chapter, **environment)
    return write_notebook(notebook, chapter, directory)


def run_notebook(
    notebook: nbformat.NotebookNode, chapter: str, **environment: str
) -> nbformat.NotebookNode:
    """Execute `notebook` with the extra `environment` variables, showing progress."""
    progress_options = {"desc": chapter, "position": 0, "leave": True}
    # A module in the working directory must not shadow the library or its dependencies.
    ignore_cwd = Path.cwd() != LIBRARY_DIRECTORY.parent
    try:
        with patch.dict(os.environ, environment), _StatusLine() as status_line:
            notebook = papermill.execute_notebook(
                notebook,
                None,
                progress_bar=progress_options,
                stderr_file=status_line,
                request_save_on_cell_execute=False,
                kernel_manager_class=_CurrentPythonKernelManager,
                extra_arguments=["--log-level=CRITICAL", f"--IPKernelApp.ignore_cwd={ignore_cwd}"],
            )
    except papermill.PapermillExecutionError as error:
        code = "\n".join(f"    {line}" for line in error.source.splitlines()[:12])
        raise BookError(
            f"{chapter} failed in code cell {error.exec_count}:\n\n{code}\n\n"
            f"{error.ename}: {error.evalue}"
        ) from None
    except DeadKernelError:
        raise BookError(
            f"The kernel was killed while running {chapter}, usually because it ran out of memory. "
            "Finished training is cached; free some memory or choose a smaller --profile."
        ) from None
    if any(cell.metadata.papermill.status != "completed" for cell in notebook.cells):
        raise KeyboardInterrupt  # papermill suppresses it
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            _optimize_images(output)
    return notebook


def write_notebook(notebook: nbformat.NotebookNode, chapter: str, directory: Path) -> Path:
    path = directory / f"{chapter}.ipynb"
    with write_atomically(path) as partial_path:
        nbformat.write(_normalize_notebook(notebook, chapter), partial_path)
    return path


def remove_this_run_images(notebook: nbformat.NotebookNode) -> None:
    """Keep only the published figures, which halves the size of a stored notebook."""

    def is_this_run_image(output: nbformat.NotebookNode) -> bool:
        return THIS_RUN_KEY in output.get("metadata", {}) and "text/html" not in output.data

    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(filterfalse(is_this_run_image, cell.outputs))


def compute_inputs_digest(notebook: nbformat.NotebookNode, chapter: str) -> str:
    """Hash the code, reference results and benchmarks that the outputs depend on."""
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    # The conclusions' verdicts depend on every chapter's reference results.
    directory_pattern = "[0-9]*" if chapter.endswith("conclusions") else chapter
    results_directory = get_book_directory() / "results"
    files = []
    # provenance.json lists the other records that are shown. Those of unfinished runs are not.
    for pattern in "*.csv", "provenance.json", "records/*/demo-*.json":
        files += sorted(results_directory.glob(f"reference/{directory_pattern}/{pattern}"))
    reporting_paths = LIBRARY_DIRECTORY.glob(f"reporting/{chapter.partition('_')[2]}/*.py")
    sources = [*code, *(path.read_text("utf-8") for path in reporting_paths)]
    benchmark_names = sorted(set(re.findall(r'benchmark\("(\w+)"\)', "".join(sources))))
    files += [results_directory / "benchmarks" / f"{name}.csv" for name in benchmark_names]
    content = json.dumps([code, [file.read_text("utf-8") for file in files]])
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def compute_cells_digest(notebook: nbformat.NotebookNode) -> str:
    """Hash what a user can edit in the cells: their text, tags and figure settings."""
    cells = []
    for cell in notebook.cells:
        cells.append([cell.source, cell.metadata.get("tags") or [], cell.metadata.get("mystnb")])
    return hashlib.sha256(json.dumps(cells, sort_keys=True).encode()).hexdigest()[:16]


def _normalize_notebook(notebook: nbformat.NotebookNode, chapter: str) -> nbformat.NotebookNode:
    """Remove random cell ids, timestamps and progress bars, which differ on every run."""
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        for key in ("papermill", "execution"):
            cell.metadata.pop(key, None)
        if not cell.metadata.get("tags"):
            cell.metadata.pop("tags", None)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
        "outputs_of": compute_inputs_digest(notebook, chapter),
        "cells_of": compute_cells_digest(notebook),
    }
    return notebook


def _optimize_images(output: nbformat.NotebookNode) -> None:
    """Display images above 100 dpi at their 100-dpi width, and quantize PNGs."""
    for mime_type in {"image/png", "image/jpeg"} & output.get("data", {}).keys():
        image = Image.open(io.BytesIO(base64.b64decode(output.data[mime_type])))
        pixel_ratio = round(image.info.get("dpi", [0])[0]) / 100
        if pixel_ratio > 1:
            output.metadata.setdefault(mime_type, {"width": round(image.width / pixel_ratio)})
        if mime_type == "image/png":
            output.data[mime_type] = _encode_palette_png(image)


def _encode_palette_png(image: Image.Image) -> str:
    """Return a base64 PNG of 128 colors, which for a plot is a third of the size."""
    quantized = image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=1)
    buffer = io.BytesIO()
    quantized.save(buffer, "PNG", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


class _StatusLine(io.StringIO):
    """The kernel's stderr: shows a cell's progress bar below the chapter's, and warnings above."""

    def __init__(self) -> None:
        super().__init__()
        self.line = tqdm(bar_format="  {desc}", position=1, leave=False)

    def write(self, text: str) -> int:
        *messages, incomplete_line = text.split("\n")
        for message in messages:
            tqdm.write(message.rpartition("\r")[2], sys.stderr)
        self.line.set_description_str(incomplete_line.rpartition("\r")[2].strip())
        return len(text)

    def close(self) -> None:
        self.line.close()
        super().close()
