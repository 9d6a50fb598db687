"""`thesis predict`, and `thesis train`, which writes its files."""

import csv
import io
import subprocess
import sys
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from thesis_lib import cli, datasets
from thesis_lib.config.resolution import resolve_config
from thesis_lib.experiments import shared_networks
from thesis_lib.inference import load_classifier


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_digit(path, digit):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.new("L", (80, 80), "white")
    ImageDraw.Draw(image).text((20, 5), str(digit), "black", ImageFont.load_default(60))
    image.save(path, "PNG")


def parse_rows(output):
    header, *rows = csv.reader(io.StringIO(output))
    assert header == ["path", "label", "probability"]
    return rows


def test_files_and_directories_give_rows_in_order(capsys):
    expected = {"one,file.png": "7", "~x.png": "4", "d/2.png": "2", "d/10.png": "3", "d/e/x": "5"}
    for path, digit in {**expected, "d/.hidden.png": 1, "=1.png": 0}.items():
        save_digit(path, digit)
    Path("d/notes.txt").write_text("not an image")
    Path("d/e/cycle").symlink_to("..")
    cli.main(["predict", "digits", "one,file.png", "~x.png", "d", "=1.png"])
    rows = parse_rows(capsys.readouterr().out)
    assert [(path, label) for path, label, _ in rows] == [*expected.items(), ("./=1.png", "0")]
    assert all(0.5 < float(probability) <= 1 for *_, probability in rows)


def test_unreadable_paths_are_named_and_the_other_rows_are_kept(capsys):
    save_digit("d/1.png", 7)
    Path("d/2.png").write_bytes(Path("d/1.png").read_bytes()[:100])
    Image.new("L", (50, 50), "white").save("d/3.png")
    save_digit("d/4.png", 3)
    Path("empty").mkdir()
    with pytest.raises(SystemExit, match="skipped 4 paths"):
        cli.main(["predict", "digits", "missing.png", "empty", "d"])
    output, errors = capsys.readouterr()
    assert [row[:2] for row in parse_rows(output)] == [["d/1.png", "7"], ["d/4.png", "3"]]
    for text in "missing.png does not", "empty contains no", "read d/2.png", "d/3.png is blank":
        assert text in errors


def test_prediction_is_lazy():
    save_digit("7.png", 7)
    predictions = load_classifier("digits").predict_files(repeat("7.png"))
    assert {prediction.label for prediction in islice(predictions, 40)} == {"7"}


def test_unknown_classifier_lists_the_choices():
    with pytest.raises(SystemExit, match="Give digits, cifar10, or a file"):
        cli.main(["predict", "digit", "7.png"])


def test_an_empty_argument_is_not_the_working_directory():
    save_digit("7.png", 7)
    with pytest.raises(SystemExit, match="IMAGE argument is empty"):
        cli.main(["predict", "digits", ""])


def test_prediction_imports_no_heavy_library_but_torch():
    save_digit("7.png", 7)
    script = (
        "import sys; from thesis_lib import cli; cli.main(['predict', 'digits', '7.png']); "
        "print(*sys.modules)"
    )
    words = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert words[1].startswith("7.png,7,")
    heavy_modules = [
        "matplotlib",
        "pandas",
        "pydantic",
        "sklearn",
        "sympy",
        "torch._dynamo",
        "torchvision",
    ]
    assert not set(words) & set(heavy_modules)


def test_network_trained_on_a_directory_predicts_its_class_names(mnist, capsys):
    for label, name in enumerate(["zéro, rond", "=one"]):
        Path("scans", name).mkdir(parents=True)
        for index, pixels in enumerate(mnist.train.pixels[mnist.train.labels == label][:12]):
            Image.fromarray(255 - pixels[0].numpy()).save(f"scans/{name}/{index}.png")
    cli.main(["train", "digits", "-p", "digits", "scans/", "-p", "epochs", "20", "--out", "a/b"])
    assert "2 classes of scans (own directory), 20 epochs on 20 images" in capsys.readouterr().out
    cli.main(["predict", "a/b", "scans"])
    labels = [label for _, label, _ in parse_rows(capsys.readouterr().out)]
    assert np.mean(np.array(labels) == ["'=one"] * 12 + ["zéro, rond"] * 12) > 0.9


def test_file_holds_the_chapters_cached_network(monkeypatch):
    data = datasets.load("patches").take_first(40, 10)
    monkeypatch.setattr(datasets, "load", lambda _name: data)
    config = resolve_config("03_photographs", {"cifar_epochs": 1, "device": "cpu"})
    model = shared_networks.train_nin(config, data, seed=0).model
    cache_paths = set(Path("cache").rglob("*"))
    cli.main(["train", "cifar", "-p", "cifar_epochs", "1", "-p", "device", "cpu", "--out", "nin"])
    assert cache_paths == set(Path("cache").rglob("*")) != set()
    images = data.test.images
    torch.testing.assert_close(load_classifier("nin").model(images), model(images))


def test_photo_network_keeps_the_level_range_of_its_directory():
    rng = np.random.default_rng(0)
    for index in range(8):
        Path(f"cells/{index % 2}").mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(4096, size=(40, 40), dtype=np.uint16)
        Image.fromarray(pixels).save(f"cells/{index % 2}/{index}.png")
    cli.main(["train", "photos", "-p", "photos", "cells", "-p", "photo_epochs", "1", "--out", "m"])
    classifier = load_classifier("m")
    assert classifier.level_ranges == {"integer": (0, 4095)}
    assert [each.error for each in classifier.predict_files("cells")] == [None] * 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("digits --out .", "is a directory"),
        ("digits --out notes.txt", "not a valid classifier file"),
        ("digits --out m --profile reference", "trains nothing"),
        ("cifar --out m -p photo_epochs 3", "does not read photo_epochs"),
        ("handwriting --out m", "thesis data --download scans"),
    ],
)
def test_invalid_training_arguments_fail_before_training(arguments, message):
    Path("notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match=message):
        cli.main(["train", *arguments.split()])
    assert Path("notes.txt").read_text() == "mine"
