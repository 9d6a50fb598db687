"""Removing channels across residual additions, depthwise layers and squeeze-and-excitation."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from thesis_lib import pruning
from thesis_lib.pruning.layers import analyze_model


class InvertedResidualNetwork(nn.Module):
    """MobileNetV3's block, between a stem and a classifier."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 12, 3)
        self.expand = nn.Conv2d(12, 24, 1)
        self.depthwise = nn.Conv2d(24, 24, 3, padding=1, groups=24)
        self.squeeze = nn.Conv2d(24, 4, 1)
        self.excite = nn.Conv2d(4, 24, 1)
        self.project = nn.Conv2d(24, 12, 1)
        self.head = nn.Linear(12, 5)

    def forward(self, images):
        stream = F.hardswish(self.stem(images), inplace=True)
        hidden = self.depthwise(self.expand(stream).relu()).relu_()
        gate = self.excite(self.squeeze(hidden.mean((2, 3), keepdim=True)).tanh()).sigmoid()
        stream = stream + self.project(hidden * gate)
        return self.head(F.adaptive_avg_pool2d(stream.relu(), 1).flatten(1))


def list_groups(model, images):
    groups = analyze_model(model.eval(), images).channel_groups
    return [(sorted(group.producers), sorted(group.consumers)) for group in groups]


def test_groups_span_additions_gates_and_depthwise_layers():
    assert list_groups(InvertedResidualNetwork(), torch.rand(2, 3, 8, 8)) == [
        (["project", "stem"], ["expand", "head"]),
        (["depthwise", "excite", "expand"], ["project", "squeeze"]),
        (["squeeze"], ["excite"]),
    ]


@pytest.mark.parametrize(
    "operation",
    [
        lambda features, images: features + images,
        lambda features, images: features * torch.arange(6.0).view(1, 6, 1, 1),
        lambda features, images: features * features.mean(1, keepdim=True),
        lambda features, images: features * features.mean((2, 3)).sum(0),
        lambda features, images: features.mean(1)[..., None],
        lambda features, images: features.softmax(1),
        lambda features, images: features.flip(1),
        lambda features, images: torch.cat(features.chunk(2, 1)[::-1], 1),
        lambda features, images: features.transpose(1, 2),
    ],
)
def test_operations_that_mix_or_fix_channels_prevent_a_group(operation):
    class Model(nn.Sequential):
        def forward(self, images):
            return self[1](operation(self[0](images), images))

    assert not list_groups(Model(nn.Conv2d(6, 6, 1), nn.Conv2d(6, 6, 1)), torch.rand(2, 6, 6, 6))


def test_a_linear_layer_on_the_width_axis_is_no_consumer():
    assert not list_groups(
        nn.Sequential(nn.Conv2d(6, 6, 1), nn.Linear(6, 6)), torch.rand(2, 6, 6, 6)
    )


@pytest.fixture
def redundant_model():
    """The second half of each group's channels repeats the first."""
    model = InvertedResidualNetwork().eval()
    for layer in model.stem, model.expand, model.depthwise, model.excite, model.project:
        for values in layer.weight.data, layer.bias.data:
            first_half, second_half = values.chunk(2)
            second_half.copy_(first_half)
    return model


@pytest.mark.parametrize("budget", [{"macs": 0.3}, {"speedup": 3.3, "batch_size": 64}])
def test_repeated_channels_are_removed_from_every_layer(
    redundant_model, budget, mock_latency, tmp_path
):
    images = torch.randn(400, 3, 8, 8) + torch.randn(400, 3, 1, 1)
    options = pruning.PruningOptions(forms=())
    result = pruning.prune(redundant_model, images, pruning_options=options, **budget)
    assert result.error < 0.01
    assert result.model.project.out_channels < 12
    assert result.model.depthwise.groups == result.model.excite.out_channels < 24
    assert result.report["macs_after"].sum() == pruning.count_macs(result.model, images[:1])
    result.save(tmp_path / "model.safetensors")
    loaded = pruning.load(tmp_path / "model.safetensors", InvertedResidualNetwork())
    torch.testing.assert_close(loaded(images), result.model(images))


def test_an_ignored_layer_keeps_its_whole_group(redundant_model):
    result = pruning.prune(
        redundant_model, torch.randn(400, 3, 8, 8), macs=0.7, ignored_layers=["head"]
    )
    channels = result.report.set_index("layer")["channels"]
    assert channels["stem"] == channels["project"] == 12


@pytest.mark.parametrize("observer", ["hook", "pre_hook", "attribute"])
def test_features_that_the_caller_observes_keep_their_channels(observer):
    class Recorder(nn.ReLU):
        def forward(self, features):
            self.features = [super().forward(features)]
            return self.features[0]

    activation = Recorder() if observer == "attribute" else nn.ReLU()
    if observer != "attribute":
        getattr(activation, f"register_forward_{observer}")(lambda *_: None)
    layers = nn.Linear(6, 6), activation, nn.Linear(6, 6), nn.ReLU(), nn.Linear(6, 6)
    assert list_groups(nn.Sequential(*layers), torch.rand(2, 6)) == [(["2"], ["4"])]
    assert len(activation._forward_hooks) == (observer == "hook")


def test_a_group_whose_size_the_model_checks_keeps_its_channels():
    class SizeCheck(nn.Module):
        def forward(self, features):
            assert features.shape[1] == 12
            return features

    first, second, third = nn.Linear(12, 12), nn.Linear(12, 12), nn.Linear(12, 12)
    second.weight.data[:, 6:] = 0  # so removing these channels would add no error
    model = nn.Sequential(first, SizeCheck(), second, nn.Tanh(), third)
    options = {"max_error": math.inf, "pruning_options": pruning.PruningOptions(forms=())}
    result = pruning.prune(model, torch.randn(80, 12), macs=0.6, **options)
    assert result.model[0].out_features == 12
    assert result.model[2].out_features < 12


@pytest.mark.parametrize("fraction", [0.3, 0.5, 0.7])
def test_parameter_budget_counts_the_biases_that_resized_layers_gain(fraction):
    model = nn.Sequential(nn.Linear(4, 60, bias=False), nn.ReLU(), nn.Linear(60, 4, bias=False))
    options = {"max_error": math.inf, "pruning_options": pruning.PruningOptions(forms=())}
    result = pruning.prune(model, torch.randn(80, 4), parameters=fraction, **options)
    assert fraction - 0.1 < result.parameters <= fraction
