"""An unchanged chapter is not run again, and any change that could alter a result runs it."""

import os
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import nbformat
import pytest

from thesis_lib import cli
from thesis_lib.chapter import Chapter
from thesis_lib.config.chapters import CONFIG_MODELS, ChapterConfig
from thesis_lib.publishing import notebook_cache, notebooks
from thesis_lib.utils import devices


class TinyConfig(ChapterConfig):
    photos: str = "photos"
    model: str = ""


def write_file(path, text="1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def chapter(book, tmp_path, monkeypatch):
    """`chapter.build()` returns the number of the run that made its outputs. No kernel starts."""
    state = SimpleNamespace(
        run_count=0, during_run=lambda: None, source_path=book / "notebooks/01_tiny.md"
    )

    def run_notebook(notebook, name, **environment):
        state.run_count += 1
        state.during_run()
        notebook.cells[-1].outputs = [nbformat.v4.new_output("stream", text=str(state.run_count))]
        if environment:
            write_file(Path(environment["THESIS_RESULTS"], name, "table.csv"), str(state.run_count))
        return notebook

    def build_chapter(**overrides):
        table = tmp_path / "results/01_tiny/table.csv"
        table.unlink(missing_ok=True)
        notebook_cache.execute_if_changed("01_tiny", overrides, tmp_path, tmp_path / "results")
        state.notebook = nbformat.read(tmp_path / "01_tiny.ipynb", 4)
        assert state.notebook.cells[-1].outputs[0].text == table.read_text()
        return int(table.read_text())

    for file in ("library/profiles.toml", "data/scans/0/a.png", "photos/cat/a.png"):
        write_file(tmp_path / file)
    monkeypatch.setitem(CONFIG_MODELS, "01_tiny", TinyConfig)
    monkeypatch.setattr(notebooks, "run_notebook", run_notebook)
    monkeypatch.setattr(notebook_cache, "LIBRARY_DIRECTORY", tmp_path / "library")
    monkeypatch.setattr(notebook_cache, "distributions", list)
    state.build = build_chapter
    return state


def test_edited_prose_reuses_the_outputs_but_store_always_runs(chapter):
    assert chapter.build() == 1
    replace_text(chapter.source_path, "# Tiny", "# Small\n\nWords.\n\n+++\n\nAnother cell.")
    assert chapter.build() == 1
    assert chapter.notebook.cells[1].source == "Another cell."
    assert [chapter.build(seed=5), chapter.build(), chapter.build(seed=5)] == [2, 1, 2]
    cli.main(["store"])
    assert chapter.run_count == 3


def test_every_kind_of_change_runs_the_chapter(chapter, book, tmp_path, monkeypatch):
    def overwrite_keeping_size_and_time(path):
        status = path.stat()
        write_file(path, "2")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    package = SimpleNamespace(name="numpy", version="9")
    changes = [
        lambda: None,
        lambda: replace_text(chapter.source_path, "2 * seed", "3 * seed"),
        lambda: write_file(tmp_path / "library/profiles.toml", "2"),
        lambda: write_file(tmp_path / "library/models/new.py"),
        lambda: write_file(book / "results/reference/01_tiny/table.csv"),
        lambda: overwrite_keeping_size_and_time(tmp_path / "data/scans/0/a.png"),
        lambda: (tmp_path / "photos/cat").rename(tmp_path / "photos/dog"),
        lambda: (tmp_path / "photos/empty").mkdir(),
        lambda: monkeypatch.setenv("THESIS_DATA", str(tmp_path / "other")),
        lambda: monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "SSE41"),
        lambda: monkeypatch.setattr(devices, "describe_device", lambda device: "another"),
        lambda: monkeypatch.setattr(notebook_cache, "distributions", lambda: [package]),
    ]
    for count, change in enumerate(changes, start=1):
        change()
        assert chapter.build() == chapter.build() == count


def test_a_run_is_not_cached_if_its_inputs_changed_during_it(chapter, tmp_path):
    chapter.during_run = lambda: write_file(tmp_path / "library/profiles.toml", "2")
    chapter.build()
    write_file(tmp_path / "library/profiles.toml", "1")
    assert chapter.build() == 2


@pytest.mark.parametrize(
    ("parameters", "overrides", "expected_run_count"),
    [
        ('photos = "photos/cat"', {}, 1),
        ('model = "networks:make_cnn"', {"model": ""}, 1),
        ("", {"model": "networks:make_cnn"}, 2),
        ('model = "networks:make_cnn"', {}, 2),
        ('model = "networks:" + "make_cnn"', {}, 2),
        ('import os\nphotos = os.path.join("photos", "cat")', {}, 2),
    ],
)
def test_a_run_is_cached_only_if_the_key_covers_its_parameters(
    chapter, monkeypatch, parameters, overrides, expected_run_count
):
    run_without_cells = notebooks.run_notebook

    def run_notebook(notebook, name, **environment):
        namespace = {}
        for cell in notebook.cells:
            if {"parameters", "injected-parameters"} & set(cell.metadata.get("tags", [])):
                exec(cell.source, namespace)
        with patch.dict(os.environ, environment):
            Chapter(name, namespace)
        return run_without_cells(notebook, name, **environment)

    monkeypatch.setattr(notebooks, "run_notebook", run_notebook)
    replace_text(chapter.source_path, "seed = 0", f"seed = 0\n{parameters}")
    chapter.build(**overrides)
    assert chapter.build(**overrides) == expected_run_count


def test_a_directory_in_the_parameters_cell_is_watched(chapter, tmp_path):
    write_file(tmp_path / "pets/cat/a.png")
    replace_text(chapter.source_path, "seed = 0", 'photos = "pets"')
    assert chapter.build() == chapter.build() == 1
    write_file(tmp_path / "pets/cat/b.png")
    assert chapter.build() == 2


def test_no_damaged_byte_gets_into_the_book(chapter, tmp_path):
    chapter.build()
    (archive_path,) = tmp_path.glob("cache/chapters-v1/*.zip")
    content, members = archive_path.read_bytes(), notebook_cache._read_archive(archive_path)
    for offset in [*range(0, len(content), 20), *range(len(content) - 150, len(content))]:
        archive_path.write_bytes(
            content[:offset] + bytes([content[offset] ^ 0x41]) + content[offset + 1 :]
        )
        assert notebook_cache._read_archive(archive_path) in ({}, members)
    archive_path.write_bytes(content[:-30])
    assert chapter.build() == chapter.build() == 2


def test_editing_any_subpackage_changes_the_library_digest():
    digests = notebook_cache._hash_directory(notebook_cache.LIBRARY_DIRECTORY)
    assert {"__init__.py", "runs/cache.py", "config/profiles.toml"} <= digests.keys()


def test_editing_a_helper_module_runs_the_chapter_again(book, tmp_path, monkeypatch, capsys):
    def build_chapter():
        notebook_cache.execute_if_changed("01_tiny", {}, tmp_path, tmp_path / "results")
        output = nbformat.read(tmp_path / "01_tiny.ipynb", 4).cells[-1].outputs[0].text
        return int(output.split()[-1]), "unchanged" in capsys.readouterr().err

    helpers = tmp_path / "helpers"
    write_file(helpers / "direct.py", "def get_value():\n    import lazy\n    return lazy.VALUE\n")
    write_file(helpers / "lazy.py", "from transitive import VALUE\n")
    write_file(helpers / "transitive.py", "VALUE = 1\n")
    source_path = book / "notebooks/01_tiny.md"
    replace_text(source_path, "import os", "import sys\nsys.path.append('helpers')\nimport direct")
    replace_text(source_path, "2 * seed", "direct.get_value()")
    monkeypatch.setitem(CONFIG_MODELS, "01_tiny", TinyConfig)
    assert build_chapter() == (1, False)
    write_file(helpers / "unused.py")
    assert build_chapter() == (1, True)
    write_file(helpers / "transitive.py", "VALUE = 20\n")
    assert build_chapter() == (20, False)
