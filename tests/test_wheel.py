"""The wheel has every file that the installed package reads."""

import zipfile

import pytest

from thesis_lib.utils.files import EXCLUDED_DIRECTORIES, list_files
from thesis_lib.utils.paths import get_book_directory

ROOT = get_book_directory()


def test_the_wheel_has_the_library_and_the_book(tmp_path, monkeypatch):
    backend = pytest.importorskip("hatchling.build")
    monkeypatch.chdir(ROOT)
    with zipfile.ZipFile(tmp_path / backend.build_wheel(str(tmp_path))) as wheel:
        actual = set(wheel.namelist())

    expected = {"thesis_lib/_book/_config.yml", "thesis_lib/_book/_toc.yml"}
    for name in "thesis_lib", "book", "notebooks", "results":
        prefix = "" if name == "thesis_lib" else "thesis_lib/_book/"
        for path in list_files(ROOT / name, EXCLUDED_DIRECTORIES):
            if not path.name.startswith("."):
                expected.add(prefix + path.relative_to(ROOT).as_posix())
    assert "thesis_lib/inference/pretrained/digits.safetensors" in expected
    assert expected - actual == set()
