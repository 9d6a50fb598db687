"""Turning the notebooks into the book, and recording their outputs and reference results."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from thesis_lib import results
from thesis_lib.publishing import notebook_cache, notebooks
from thesis_lib.publishing.notebook_edits import back_up_notebook_edits, check_notebook_edits
from thesis_lib.publishing.output_directory import (
    PDF_FILE,
    PDF_VARIABLE,
    open_workspace,
    publish_book,
)
from thesis_lib.publishing.pdf import compile_latex
from thesis_lib.publishing.repository import read_repository
from thesis_lib.utils.files import BookError, copy_sources
from thesis_lib.utils.paths import LIBRARY_DIRECTORY, get_book_directory

ChapterOverrides = dict[str, dict[str, Any]]  # chapter -> parameter -> value


def build_book(chapters: ChapterOverrides, output_directory: Path, pdf: bool = False) -> Path:
    """Execute `chapters` in a copy of the sources, and return the path of the book's index page.

    Other chapters keep their stored outputs. `output_directory` changes only on success.
    """
    read_repository(get_book_directory())  # an invalid URL fails before any chapter runs
    with open_workspace(output_directory, pdf) as workspace:
        for name in ("book", "notebooks", "results"):
            copy_sources(get_book_directory() / name, workspace / name)
        copy_sources(LIBRARY_DIRECTORY, workspace / "thesis_lib")  # for literalinclude
        for name in ("_config.yml", "_toc.yml"):
            shutil.copyfile(get_book_directory() / name, workspace / name)
        results_directory = workspace / "this-run"
        execute = partial(
            notebook_cache.execute_if_changed,
            notebook_directory=workspace / "notebooks",
            results_directory=results_directory,
        )
        notebooks.map_chapters(execute, chapters)
        html_directory = run_jupyter_book(workspace, "html", link_pdf=pdf)
        pdf_path = compile_latex(run_jupyter_book(workspace, "latex")) if pdf else None
        if pdf_path:
            shutil.copyfile(pdf_path, html_directory / PDF_FILE)
        if results_directory.exists():
            results_directory.rename(html_directory / "this-run")
        publish_book(html_directory, pdf_path, output_directory)
    return output_directory / "html" / "index.html"


def run_jupyter_book(source_directory: Path, builder: str, link_pdf: bool = False) -> Path:
    """Run the "html" or "latex" builder with warnings as errors, and return its directory."""
    target = {"html": "pages", "latex": "PDF"}[builder]
    print(f"Building the {target}", file=sys.stderr)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    options = ["--builder", builder, "--all", "--warningiserror", "--keep-going", "--quiet"]
    process = subprocess.run(
        [*command, str(source_directory), "--path-output", str(source_directory), *options],
        cwd=source_directory,  # so that it imports nothing from the user's working directory
        env=os.environ | {"NO_COLOR": "1", PDF_VARIABLE: "1" if link_pdf else ""},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if process.returncode:
        errors = process.stderr.partition("Traceback (most recent call last)")[0] or process.stderr
        errors = errors.replace(f"{source_directory}/", "").strip()
        raise BookError(f"The {target} did not build:\n{errors}")
    return source_directory / "_build" / builder


def store_outputs(chapters: list[str]) -> None:
    """Execute `chapters` with their defaults, and save the outputs in the checkout's notebooks."""
    directory = get_book_directory() / "notebooks"
    for chapter in chapters:
        check_notebook_edits(chapter)
    for chapter in chapters:
        notebook = notebooks.run_notebook(notebooks.inject_parameters(chapter, {}), chapter)
        notebooks.remove_this_run_images(notebook)
        back_up_notebook_edits(chapter)
        notebooks.write_notebook(notebook, chapter, directory)


def record_notebook_tables(chapter: str, overrides: dict[str, Any]) -> None:
    """Execute a chapter that has no experiments, and keep the tables that it compares."""
    with TemporaryDirectory() as workspace:
        environment = {"THESIS_RESULTS": workspace, "THESIS_RECORDING": "1"}
        notebooks.execute_chapter(chapter, overrides, Path(workspace), **environment)
        results_directory = Path(workspace) / chapter
        if results_directory.exists():  # an appendix has no results
            _replace_directory(results.get_reference_directory(chapter), results_directory)


def _replace_directory(target: Path, source: Path) -> None:
    """Copy and then rename, so that a failed or interrupted copy leaves `target` intact."""
    target.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=target.parent) as staging_directory:
        shutil.copytree(source, Path(staging_directory, "new"))
        target.rename(Path(staging_directory, "old"))
        Path(staging_directory, "new").rename(target)
