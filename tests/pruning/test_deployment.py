"""ONNX Runtime as the target, ONNX export, accuracy budgets and sweeps."""

import importlib
import math
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from thesis_lib import pruning
from thesis_lib.pruning import onnx_models, timing
from thesis_lib.pruning.accuracy import ValidationData
from thesis_lib.pruning.budget import BudgetPruner


@pytest.fixture(scope="module")
def result(classifier, mnist):
    return pruning.prune(classifier, mnist.train.images[:300], macs=0.7)


@pytest.fixture(scope="module")
def validation_data(mnist):
    return mnist.validation.images[:400], mnist.validation.labels[:400]


def compute_accuracy(model, images, labels):
    return 100 * (model(images).argmax(1) == labels).double().mean().item()


def run_file(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, {k: v.numpy() for k, v in inputs.items()})


def test_exported_file_matches_pytorch_at_any_batch_size(result, mnist, tmp_path):
    check = result.export_onnx(tmp_path / "new" / "model.onnx")
    assert check["error"] < 1e-8
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["model.onnx"]
    for images in mnist.test.images[:1], mnist.test.images[:7]:
        (logits,) = run_file(tmp_path / "new" / "model.onnx", images=images)
        np.testing.assert_allclose(logits, result.model(images).detach().numpy(), atol=1e-4)


def test_int8_file_has_integer_weights_and_the_same_predictions(result, mnist, tmp_path):
    path, images = tmp_path / "model.onnx", mnist.test.images[:300]
    check = result.export_onnx(path, int8=True)
    weights = [w for w in onnx.load(path).graph.initializer if len(w.dims) == 4]
    assert {weight.data_type for weight in weights} == {onnx.TensorProto.INT8}
    (logits,) = run_file(path, images=images)
    assert (logits.argmax(1) == result.model(images).argmax(1).numpy()).mean() > 0.95
    assert 1e-6 < check["error"] < 0.02

    content = path.read_bytes()
    with pytest.raises(ValueError, match=r"int8 gives an error .* max_error=1e-06"):
        result.export_onnx(path, int8=True, max_error=1e-6)
    assert path.read_bytes() == content


def test_keyword_inputs_and_dictionary_outputs_export_in_half_precision(tmp_path):
    class TwoInputs(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(16, 16)

        def forward(self, pixel_values, mask):
            features = self.layer(pixel_values * mask)
            return {"features": features, "sum": features.sum(1)}

    model = TwoInputs().bfloat16()
    inputs = {"mask": torch.rand(40, 16), "pixel_values": torch.randn(40, 16)}
    result = pruning.prune(model, inputs, macs=0.9, max_error=math.inf)
    result.export_onnx(tmp_path / "model.onnx")
    expected = result.model.float()(**inputs)
    actual = run_file(tmp_path / "model.onnx", **inputs)
    for output, name in zip(actual, ("features", "sum"), strict=True):
        np.testing.assert_allclose(output, expected[name].detach().numpy(), atol=1e-4)


def test_export_that_computes_something_else_is_refused(tmp_path):
    class ExportDependent(nn.Sequential):
        def forward(self, images):
            return super().forward(images) * (2 if torch.compiler.is_exporting() else 1)

    model = ExportDependent(nn.Linear(16, 16))
    result = pruning.prune(model, torch.randn(40, 16), macs=0.9, max_error=math.inf)
    with pytest.raises(ValueError, match="outputs differ from PyTorch's"):
        result.export_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_speedup_is_measured_on_the_exported_graph(monkeypatch):
    """The clock reads the weights in the ONNX graph, so a model timed in PyTorch would fail."""
    settings = set()

    class CountingSession:
        def __init__(self, content, threads):
            weights = onnx.load_from_string(content).graph.initializer
            self.duration = 3e-5 + 1e-9 * sum(math.prod(weight.dims) for weight in weights)
            self.threads = threads

        def __call__(self, images):
            settings.add((len(images), self.threads))
            return self.duration

    monkeypatch.setattr(onnx_models, "OnnxSession", CountingSession)
    monkeypatch.setattr(timing, "measure_duration", lambda call, _device: call())
    model = nn.Sequential(nn.Linear(256, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 256))
    options = {"runtime": "onnxruntime", "batch_size": 3, "threads": 5, "max_error": math.inf}
    result = pruning.prune(model.eval(), torch.randn(100, 256), speedup=1.5, **options)
    expected = (3e4 + 2 * 256 * 512 + 768) / (3e4 + pruning.count_parameters(result.model))
    assert result.speedup["total"] == pytest.approx(expected, rel=0.01)
    assert 1.5 <= expected <= 1.65
    assert settings == {(3, 5)}
    assert all(count % 16 == 0 for count in result.report["channels"])


def test_larger_accuracy_drop_gives_a_faster_model_within_it(
    classifier, mnist, validation_data, mock_latency
):
    speedups = []
    for drop in 1, 15:
        options = {"validation_data": validation_data, "batch_size": 2, "depthwise": False}
        result = pruning.prune(
            classifier, mnist.train.images[:200], max_accuracy_drop=drop, **options
        )
        before, after = (compute_accuracy(m, *validation_data) for m in (classifier, result.model))
        assert result.accuracy == pytest.approx({"original": before, "pruned": after})
        assert before - after <= drop + 1e-6
        speedups.append(result.speedup["total"])
    assert 1.05 < speedups[0] < speedups[1] / 1.1


def test_sweep_equals_separate_calls(classifier, mnist, validation_data, result, mock_latency):
    loader = DataLoader(TensorDataset(*validation_data), batch_size=150)
    sweep = pruning.sweep_budgets(
        classifier, mnist.train.images[:300], macs=[0.7, 0.2], validation_data=loader
    )
    torch.testing.assert_close(sweep.results[0.7].model.state_dict(), result.model.state_dict())
    models = [classifier, *(pruned.model for pruned in sweep.results.values())]
    expected = [compute_accuracy(model, *validation_data) for model in models]
    assert sweep.table["accuracy"].tolist() == pytest.approx(expected)
    assert sweep.table["milliseconds"].is_monotonic_decreasing
    points = sweep.table[["milliseconds", "accuracy"]].to_numpy()[::-1]
    np.testing.assert_allclose(sweep.plot_tradeoff().lines[0].get_xydata(), points)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speedup": 1.5, "runtime": "tensorrt"}, "runtime must be one of"),
        ({"macs": 0.5, "runtime": "onnxruntime"}, "macs times nothing"),
        ({"speedup": 1.5, "threads": 2}, "torch.set_num_threads"),
        ({"max_accuracy_drop": 1}, "requires validation_data"),
        ({"max_accuracy_drop": -1}, "percentage points"),
        ({"max_accuracy_drop": 1, "speedup": 2}, "exactly one"),
    ],
)
def test_conflicting_arguments_are_named(classifier, mnist, options, message):
    with pytest.raises(ValueError, match=message):
        pruning.prune(classifier, mnist.train.images[:20], **options)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda images, labels: images, "must have integer class indices"),
        (lambda images, labels: (images, (labels + 1) % 10), "near chance for 10 classes"),
        (lambda images, labels: (images, labels + 1), "the label 10, .* 0 to 9"),
        (lambda images, labels: TensorDataset(images, labels), "Wrap it in a DataLoader"),
        (lambda images, labels: (images[..., :9], labels), "fails on validation_data of shape"),
        (lambda images, labels: (images, labels[:-1]), "400 images, 399 labels"),
        (lambda images, labels: (images, nn.functional.one_hot(labels)), "labels of shape"),
        (lambda images, labels: [], "is empty"),
    ],
)
def test_invalid_validation_data_is_named(classifier, validation_data, transform, message):
    data = transform(*validation_data)
    with pytest.raises(ValueError, match=message):
        pruning.prune(classifier, validation_data[0], max_accuracy_drop=1, validation_data=data)


def test_a_single_logit_is_no_class_score():
    """Its argmax is always 0, so every pruned model would have the original's accuracy."""
    images, labels = torch.randn(40, 8), (torch.arange(40) < 10).long()
    with pytest.raises(ValueError, match="two or more classes"):
        ValidationData((images, labels), nn.Linear(8, 1))


def test_unlabelled_pixels_do_not_count():
    model, images = nn.Conv2d(3, 4, 1), torch.randn(6, 3, 5, 5)
    labels = model(images).argmax(1).byte()
    labels[:, 0] = 255
    assert ValidationData((images, labels), model).original_accuracy == 100


def test_a_shuffled_loader_gives_each_model_the_same_images():
    model, images = nn.Linear(8, 2), torch.randn(199, 8)
    labels = model(images).argmax(1)
    labels[:50] = 1 - labels[:50]
    loader = DataLoader(TensorDataset(images, labels), 100, shuffle=True, drop_last=True)
    validation = ValidationData(loader, model)
    assert {validation.measure_accuracy(model) for _ in range(5)} == {validation.original_accuracy}


def test_accuracy_limit_holds_when_the_unpruned_copy_is_timed_as_slower(monkeypatch, mock_latency):
    measure_speedup = timing.PairedTimer.measure_speedup
    monkeypatch.setattr(
        timing.PairedTimer, "measure_speedup", lambda *a, **k: 0.95 * measure_speedup(*a, **k)
    )
    model, images = nn.Linear(64, 64), torch.randn(400, 64)
    data = images, model(images).argmax(1)
    result = pruning.prune(model, images, max_accuracy_drop=0, validation_data=data)
    assert compute_accuracy(result.model, *data) == 100


@pytest.mark.parametrize("budgets", [0.5, [0.5, 0.5], {0.5}, np.array([0.5])])
def test_sweep_has_one_row_for_each_distinct_budget(budgets, mock_latency):
    sweep = pruning.sweep_budgets(nn.Linear(16, 16), torch.randn(40, 16), macs=budgets)
    assert sweep.table["budget"].tolist()[1:] == list(sweep.results) == [0.5]


def test_sweep_rejects_an_unreachable_budget_before_any_fit(monkeypatch):
    monkeypatch.delattr(BudgetPruner, "fit_plan")
    with pytest.raises(ValueError, match=r"macs=0\.001 is unreachable"):
        pruning.sweep_budgets(nn.Linear(16, 16), torch.randn(40, 16), macs=[0.5, 0.001])


def test_sweep_warns_of_a_missed_speedup(mock_latency):
    with pytest.warns(UserWarning, match="below speedup=50"):
        pruning.sweep_budgets(nn.Linear(16, 16), torch.randn(40, 16), speedup=[50])


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda scores: scores.argmax(1), "requires a float output"),
        (lambda scores: scores.double().erf(), "ONNX Runtime cannot load .* Erf"),
    ],
)
def test_unexportable_models_are_named(operation, message, tmp_path):
    class Model(nn.Sequential):
        def forward(self, images):
            return operation(super().forward(images))

    result = pruning.prune(Model(nn.Linear(8, 8)), torch.randn(40, 8), macs=1)
    with pytest.raises(ValueError, match=message):
        result.export_onnx(tmp_path / "model.onnx")


@pytest.mark.parametrize("package", ["onnxruntime", "onnxscript"])
def test_a_missing_package_names_the_extra(monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, onnx_models.__name__)
    with pytest.raises(ImportError, match="requires the onnx extra"):
        importlib.import_module(onnx_models.__name__)
