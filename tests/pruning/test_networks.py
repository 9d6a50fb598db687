"""Pruning, recovering and exporting complete networks."""

import copy
import math
from functools import partial

import onnxruntime
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from thesis_lib import datasets, models, pruning
from thesis_lib.evaluation.metrics import compute_accuracy, compute_logits
from thesis_lib.pruning import PruningOptions, sensitivity
from thesis_lib.pruning.batches import BatchReader
from thesis_lib.pruning.calibration import sample_images
from thesis_lib.pruning.outputs import get_float_tensors
from thesis_lib.training import Recipe, train

prune = pruning.prune
prune_unlimited = partial(prune, max_error=math.inf)  # untrained networks have little redundancy


def make_small_cnn():
    return nn.Sequential(
        *[nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(inplace=True)],
        *[
            nn.Conv2d(16, 16, 3, bias=False),
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
        ],
        *[nn.Conv2d(16, 16, 3), nn.Flatten(), nn.Linear(16, 5)],
    ).eval()


@pytest.fixture
def images():
    return torch.rand(64, 3, 8, 8)


@pytest.fixture(scope="module")
def resnet():
    torch.manual_seed(0)
    data, model = datasets.load("patches"), models.cifar_resnet(8)
    train(model, data, Recipe(epochs=4, batch_size=40, learning_rate=0.01))
    return model, data


def compute_relative_error(pruned, model, images):
    expected = compute_logits(model, images)
    squared_error = (compute_logits(pruned, images) - expected).square().mean()
    return (squared_error / expected.var(0).mean()).item()


def test_pruning_preserves_accuracy_and_beats_its_ablation(resnet):
    model, data = resnet
    images = data.train[:100].images
    result = prune(model, images, macs=0.25, depthwise=True)
    ablated = prune_unlimited(
        model,
        images,
        macs=0.25,
        pruning_options=PruningOptions(("outputs",), False, False, False, False),
    )
    assert 0.245 < result.macs <= 0.25
    assert compute_accuracy(result.model, data.test) > compute_accuracy(model, data.test) - 3
    ablated_error = compute_relative_error(ablated.model, model, data.test.images)
    assert compute_relative_error(result.model, model, data.test.images) < ablated_error / 3
    removed_macs = (result.report["macs_before"] - result.report["macs_after"]).sum()
    original_macs = pruning.count_macs(model, images[:1])
    assert removed_macs == original_macs - pruning.count_macs(result.model, images[:1])


def test_recovery_by_distillation_and_by_labels(resnet):
    model, data = resnet
    pruned = prune(model, data.train[:100].images, method="outputs", variance=0.6).model
    distilled, fine_tuned = copy.deepcopy(pruned), copy.deepcopy(pruned)
    pruning.recover(distilled, data.train.images, teacher=model, epochs=2, rate=0.02)
    loader = DataLoader(TensorDataset(data.train.images, data.train.labels), 50, shuffle=True)
    pruning.recover(fine_tuned, loader, epochs=2, rate=0.02)
    initial_error = compute_relative_error(pruned, model, data.test.images)
    assert compute_relative_error(distilled, model, data.test.images) < initial_error / 2
    assert compute_accuracy(fine_tuned, data.test) > compute_accuracy(pruned, data.test)
    with pytest.raises(ValueError, match="needs labels"):
        pruning.recover(fine_tuned, data.train.images)


def test_inputs_are_unmodified_and_mode_and_frozen_layers_are_preserved(images):
    model = make_small_cnn().train()
    model[3].requires_grad_(False)
    before = copy.deepcopy(model.state_dict())
    original_images = images.clone()
    rng_state = torch.get_rng_state()
    with torch.inference_mode():
        result = prune_unlimited(model, images, parameters=0.4)
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())
    assert torch.equal(images, original_images)
    assert torch.equal(rng_state, torch.get_rng_state())
    assert 0.38 < pruning.count_parameters(result.model) / pruning.count_parameters(model) <= 0.4
    assert all(
        m.training and type(m).__module__.startswith("torch.nn") for m in result.model.modules()
    )
    result.model(images).sum().backward()
    assert all(
        (p.grad is None) == name.startswith("3.") for name, p in result.model.named_parameters()
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_dtype_is_preserved(images, dtype):
    model = make_small_cnn().to(dtype)
    pruned = prune_unlimited(model, images, macs=0.7).model
    assert {p.dtype for p in pruned.parameters()} == {dtype}
    torch.testing.assert_close(pruned(images.to(dtype)), model(images.to(dtype)), atol=0.02, rtol=0)


class CenteredConv2d(nn.Conv2d):
    def forward(self, features):
        return F.conv2d(features, self.weight - self.weight.mean(), padding=1)


class UnsupportedLayersModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 24, 3, padding="same", padding_mode="reflect")
        self.grouped = nn.Conv2d(24, 24, (3, 5), (2, 1), (1, 2), groups=2)
        self.depthwise = nn.Conv2d(24, 24, 3, padding=2, dilation=2, groups=24)
        (
            self.reused,
            self.unused,
            self.tied,
            self.tied_copy,
            self.inspected,
            self.hooked,
            self.detached,
        ) = (nn.Conv2d(24, 24, 1) for _ in range(7))
        self.tied_copy.weight = self.tied.weight
        self.hooked.register_forward_hook(lambda _, __, output: 2 * output)
        self.subclass, self.tokens = CenteredConv2d(24, 2, 3), nn.Linear(24, 40)

    def forward(self, images):
        features = self.grouped(self.stem(images.sub_(0.5)).relu_())
        features = self.depthwise(features).add_(features)
        if features.isfinite().all():
            features = self.hooked(self.tied_copy(self.tied(self.reused(self.reused(features)))))
        features = self.inspected(features) / self.inspected.out_channels
        tokens = self.tokens(features.flatten(2).permute(2, 0, 1)).relu_()  # the batch is second
        return {
            "pair": (tokens, self.subclass(features)),
            "auxiliary": self.detached(features).detach(),
            "n": 3,
        }


def test_unsupported_layers_are_skipped_with_a_reason(images, tmp_path):
    model = UnsupportedLayersModel().eval()
    result = prune_unlimited(model, images, macs=0.8)
    notes = result.report.set_index("layer")["note"]
    assert notes[notes.str.startswith("skipped")].str.removeprefix("skipped: ").to_dict() == {
        "reused": "called more than once",
        "unused": "never called",
        "tied": "its weights are shared",
        "tied_copy": "its weights are shared",
        "inspected": "the model reads its attributes",
        "hooked": "it has hooks",
        "detached": "no gradient reaches it from the output",
        "subclass": "a CenteredConv2d, not a plain Conv2d or Linear",
    }
    assert result.macs <= 0.8
    assert result.error < 0.3
    result.save(tmp_path / "small.safetensors")
    loaded = pruning.load(tmp_path / "small.safetensors", UnsupportedLayersModel())
    assert loaded.tied_copy.weight is loaded.tied.weight
    torch.testing.assert_close(
        *(get_float_tensors(m(images.clone())) for m in (loaded, result.model))
    )


class PartlyFrozenModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.frozen = nn.Conv2d(3, 32, 8)
        self.head = nn.Linear(32, 32)
        self.query = nn.Linear(4, 1)
        self.normed = nn.utils.weight_norm(nn.Linear(32, 32))
        self.latent = nn.Parameter(torch.rand(4))

    def forward(self, images):
        with torch.no_grad():
            features = self.frozen(images).squeeze()
        self.cached_features = self.normed(self.head(features))
        return (self.cached_features + self.query(self.latent.expand(len(images), -1))).log_softmax(
            dim=1
        )


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_no_grad_squeeze_learned_queries_and_cached_tensors_are_supported():
    model, images = PartlyFrozenModel().eval(), torch.rand(65, 3, 8, 8)
    model(images)
    result = prune_unlimited(model, images, macs=0.96)
    assert result.report.set_index("layer")["form"]["head"] == "outputs"


def test_batch_dependent_branch_raises(images):
    class BranchingModel(nn.Sequential):
        def forward(self, images):
            features = self[0](images)
            return features if images.max() > 1 else self[1](features)

    model = BranchingModel(nn.Conv2d(3, 16, 3), nn.Conv2d(16, 16, 1))
    images = images.repeat(3, 1, 1, 1)
    images[5] += 1
    with pytest.raises(ValueError, match=r"calls layers .* for only some batches"):
        prune(model, images, macs=0.5, validation_images=images[6:10])


def test_reported_error_is_insensitive_to_image_order(resnet):
    model, data = resnet
    by_class = data.train.images[data.train.labels.argsort()]
    errors = [
        prune(model, source, method="outputs").error for source in (data.train.images, by_class)
    ]
    assert 0.5 < errors[0] / errors[1] < 2


def test_pruned_transformer_runs_on_its_fast_path():
    block = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True)
    model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 16), block).eval()
    tokens = torch.rand(40, 5, 6) @ torch.randn(6, 64)
    result = prune(model, tokens, parameters=0.6)
    assert compute_relative_error(result.model, model, tokens) < 0.01


TORCHVISION_MODELS = {
    "resnet": lambda: torchvision.models.ResNet(
        torchvision.models.resnet.Bottleneck, [1] * 4, 10, width_per_group=8
    ),
    "vgg": lambda: torchvision.models.vgg.make_layers([16, "M", 32, 32, "M", 64]),
    "mobilenet": lambda: torchvision.models.mobilenet_v2(width_mult=0.25, num_classes=10),
    "densenet": lambda: torchvision.models.DenseNet(8, (2, 2), 16, num_classes=10),
    "segmentation": lambda: torchvision.models.segmentation.lraspp_mobilenet_v3_large(
        weights_backbone=None
    ),
}


@pytest.mark.parametrize("name", TORCHVISION_MODELS)
def test_torchvision_families(name):
    model, images = TORCHVISION_MODELS[name](), torch.rand(16, 3, 48, 48)
    torch.optim.swa_utils.update_bn([images], model)
    result = prune_unlimited(model.eval(), images, macs=0.8, validation_images=images)
    assert 0.78 < result.macs <= 0.8
    assert result.error < 0.5


@pytest.mark.parametrize("count", [1, 3])
def test_dead_channels_and_very_few_images(images, count):
    model = make_small_cnn()
    with torch.no_grad():
        model[1].weight[:8], model[1].bias[:8], model[4].weight[:3] = 0, -1, 0
    with pytest.warns(UserWarning, match="too few to hold any out"):
        result = prune(model, images[:count], macs=0.7, depthwise=True)
    assert math.isnan(result.error)
    assert compute_relative_error(result.model, model, images) < 0.3


def test_wide_layer_is_pruned_without_patch_covariance(monkeypatch):
    monkeypatch.setattr(sensitivity, "MAX_PATCH_SIZE", 100)
    model = nn.Sequential(nn.Flatten(), nn.Linear(600, 50))
    mixing = torch.randn(4, 600)
    images, test_images = (torch.randn(200, 4) @ mixing for _ in range(2))
    assert (
        compute_relative_error(prune(model, images, parameters=0.15).model, model, test_images)
        < 1e-4
    )


def test_loader_is_sampled_uniformly_and_matches_tensor_input(images):
    loader = DataLoader(TensorDataset(torch.arange(1000.0)[:, None], torch.zeros(1000)), 32)
    assert sample_images(loader, BatchReader(nn.Linear(1, 1)), 50).args[0].max() > 900
    model = make_small_cnn()
    records = DataLoader([{"image": image, "label": 0.0} for image in images], 10)
    torch.testing.assert_close(
        *(prune_unlimited(model, source, macs=0.5).model(images) for source in (images, records))
    )


@pytest.mark.filterwarnings("ignore")
def test_export_and_onnx(resnet, tmp_path):
    images = resnet[1].train[:20].images
    pruned = prune_unlimited(resnet[0], images, macs=0.5).model
    torch.testing.assert_close(
        torch.export.export(pruned, (images,)).module()(images), pruned(images)
    )
    torch.onnx.export(
        pruned, (images,), tmp_path / "small.onnx", input_names=["images"], verbose=False
    )
    (onnx_logits,) = onnxruntime.InferenceSession(tmp_path / "small.onnx").run(
        None, {"images": images.numpy()}
    )
    torch.testing.assert_close(torch.tensor(onnx_logits), pruned(images), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("transform", "options", "message"),
    [
        (lambda x: x, {"macs": 0.001}, "macs=0.001 is unreachable"),
        (lambda x: x, {"macs": 50}, "fraction to retain"),
        (lambda x: x, {"speedup": 0.5}, "factor of at least 1"),
        (lambda x: x, {}, "exactly one of"),
        (lambda x: x, {"macs": 0.5, "variance": 0.9}, "require method"),
        (lambda x: x, {"method": "inputs", "variance": 0.9, "ranks": {"3": 2}}, "not both"),
        (lambda x: x, {"macs": 0.5, "samples": 0}, "samples=0"),
        (lambda x: x, {"method": "A"}, "Method A"),
        (lambda x: x, {"method": "inputs", "ranks": {"3": 99}}, "from 1 to 16"),
        (lambda x: x, {"method": "inputs", "ranks": {"conv": 2}}, "the layers are 0, 3"),
        (lambda x: x, {"macs": 0.5, "max_error": 0}, "max_error=0 must be positive"),
        (lambda x: x, {"method": "inputs", "max_error": 1}, "requires macs"),
        (lambda x: x, {"macs": 0.5, "ignored_layers": ["conv"]}, "ignored_layers has 'conv'"),
        (lambda x: x, {"speedup": 2, "ignored_layers": [""]}, "no layer .*in ignored_layers"),
        (lambda x: x[:0], {"macs": 0.5}, "images is empty"),
        (lambda x: x / 0, {"method": "inputs"}, "NaN or infinite"),
        (lambda x: x.movedim(1, 3), {"macs": 0.5}, r"shape \(2, 8, 8, 3\)"),
        (lambda x: x[0], {"macs": 0.5}, "N x C x H x W"),
        (lambda x: x.byte(), {"macs": 0.5}, "float tensors"),
    ],
)
def test_invalid_arguments_raise(images, transform, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        prune(make_small_cnn(), transform(images), **options)
