"""`thesis prune`."""

import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import torchvision
from PIL import Image

from thesis_lib import cli, pruning
from thesis_lib.experiments.named_models import load_named_model

FACTORY_SOURCE = """
import torch
from torch import nn
from torchvision import transforms

def make_model():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.AdaptiveAvgPool2d(1)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 5))
    return model, transforms.Compose([transforms.Resize((24, 24)), transforms.ToTensor()])

def make_uncropped():
    return make_model()[0], lambda image: torch.rand(3, 9, int(torch.randint(9, 20, ())))

def make_without_tensor():
    return make_model()[0], transforms.Resize((24, 24))

def make_argmax():
    model, transform = make_model()
    model.register_forward_hook(lambda _model, _inputs, scores: scores.argmax(1))
    return model, transform

def make_weights():
    return {}
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "pruned_networks", raising=False)
    Path("pruned_networks.py").write_text(FACTORY_SOURCE)
    Path("photos/more").mkdir(parents=True)
    Path("photos/notes.txt").write_text("not an image")
    pixels = np.random.default_rng(0).integers(0, 256, (40, 3, 4, 3), np.uint8)
    for index, values in enumerate(pixels):
        mode, name = [("RGB", "{}.JPG"), ("L", "more/{}.png"), ("RGBA", "{}.png")][index % 3]
        Image.fromarray(values).resize((40, 30)).convert(mode).save(f"photos/{name.format(index)}")


def run_prune(arguments, model="pruned_networks:make_model"):
    cli.main(["prune", model, "--images", "photos", *arguments.split()])


def test_safetensors_file_loads_and_matches_the_report(capsys):
    run_prune("--macs 0.5 --out models/small.safetensors")
    output = capsys.readouterr()
    assert "from 40 images" in output.err
    assert "Kept: 50% of the multiply-adds" in output.out
    model, images = load_named_model("pruned_networks:make_model").model, torch.rand(1, 3, 24, 24)
    pruned = pruning.load("models/small.safetensors", model)
    assert 0.49 < pruning.count_macs(pruned, images) / pruning.count_macs(model, images) <= 0.5


def test_onnx_file_is_timed_in_onnx_runtime_and_quantized(capsys):
    Path("fast.onnx").write_text("old")
    run_prune("--speedup 1.3 --threads 1 --int8 --max-error inf --out fast.onnx --overwrite")
    output = capsys.readouterr().out
    assert "in onnxruntime at batch_size=1" in output
    assert "int8, against the pruned model: error" in output
    model, transform, _ = load_named_model("pruned_networks:make_model")
    images = transform(Image.open("photos/0.JPG"))[None]
    (logits,) = onnxruntime.InferenceSession("fast.onnx").run(None, {"images": images.numpy()})
    np.testing.assert_allclose(logits, model(images).detach().numpy(), atol=0.02)


@pytest.mark.parametrize(
    ("arguments", "model", "message"),
    [
        ("--macs 0.5 --out a.pt", "unused", "ends in .onnx or .safetensors"),
        ("--macs 0.5 --out a.safetensors --int8", "unused", "--int8 requires"),
        ("--macs 0.5 --out old.onnx", "unused", "exists. Choose another name"),
        ("--macs 0.5 --out a.onnx --images missing", "unused", "is not a directory"),
        ("--macs 0.5 --out a.onnx --images empty", "unused", "has 0 images"),
        ("--macs 0.5 --out a.onnx --threads 2", "unused", "needs --speedup"),
        ("--macs 0.5 --out a.onnx", "resnet18.a1_in1", "The nearest are resnet18.a1_in1k"),
        ("--macs 0.5 --out a.onnx", "torchvision/resnet19", "The nearest are resnet18"),
        ("--macs 0.5 --out a.onnx", "torchvision/resnet18.V9", "no pretrained set of weights"),
        ("--macs 0.5 --out a.onnx", "pruned_networks:make_weights", "returned a dict"),
        ("--macs 50 --out a.onnx", "unused", "fraction to retain"),
        ("--speedup 0 --out a.onnx", "unused", "at least 1"),
        ("--macs 0.5 --out a.onnx --samples 0", "unused", "--samples 0 must be positive"),
        ("--macs 0.5 --out a.onnx --max-error nan", "unused", "must be positive"),
        ("--macs 0.5 --out a.onnx --batch-size 8", "unused", "needs --speedup"),
        ("--macs 0.5 --out a.onnx", "pruned_networks:make_uncropped", "mixed shapes"),
        ("--macs 0.5 --out a.onnx", "pruned_networks:make_without_tensor", "Add ToTensor"),
        ("--macs 0.5 --out a.onnx", "pruned_networks:make_argmax", "requires a float output"),
        ("--macs 0.5 --out a.onnx --ignore head", "pruned_networks:make_model", "has 'head'"),
    ],
)
def test_invalid_input_is_named_and_writes_nothing(arguments, model, message, monkeypatch):
    monkeypatch.delattr(pruning, "prune")  # each is found before the slow step
    Path("empty").mkdir()
    Path("old.onnx").write_text("old")
    with pytest.raises(SystemExit, match=message):
        run_prune(arguments, model)
    assert not list(Path().glob("a.*"))
    assert Path("old.onnx").read_text() == "old"


@pytest.mark.parametrize(
    ("name", "size", "description"),
    [
        ("timm/test_resnet", 160, "timm's test_resnet.r160_in1k"),
        ("torchvision/resnet18", 224, "torchvision's ResNet18_Weights.IMAGENET1K_V1"),
    ],
)
def test_names_give_pretrained_weights_and_their_preprocessing(
    monkeypatch, name, size, description
):
    requests = []

    def create_untrained(create, name, **options):
        requests.extend(options.values())
        return create(name)

    monkeypatch.setattr(timm, "create_model", partial(create_untrained, timm.create_model))
    get_model = partial(create_untrained, torchvision.models.get_model)
    monkeypatch.setattr(torchvision.models, "get_model", get_model)
    named_model = load_named_model(name)
    assert named_model.description == description
    assert named_model.transform(Image.open("photos/0.JPG")).shape == (3, size, size)
    assert requests in ([True], [torchvision.models.ResNet18_Weights.IMAGENET1K_V1])


def test_refused_int8_keeps_the_pruned_model_in_float32():
    with pytest.raises(SystemExit, match=r"int8 gives an error .* to fast\.float32\.onnx"):
        run_prune("--macs 1 --int8 --max-error 1e-9 --out fast.onnx")
    assert [path.name for path in Path().glob("*.onnx")] == ["fast.float32.onnx"]


def test_refusal_names_the_command_line_option():
    with pytest.raises(SystemExit, match="pass --max-error inf"):
        run_prune("--macs 0.9 --max-error 1e-20 --out a.safetensors")


def test_interrupt_does_not_promise_to_resume(monkeypatch, capsys):
    monkeypatch.setattr(pruning, "prune", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(SystemExit, match="130"):
        run_prune("--macs 0.5 --out a.safetensors")
    assert capsys.readouterr().err.endswith("Stopped before writing a.safetensors.\n")
