"""How detection and segmentation models call their layers, normalize and return outputs."""

import math
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
import torchvision
from torch import nn
from torch.utils.checkpoint import checkpoint
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator

from thesis_lib import pruning
from thesis_lib.pruning.acceleration import fold_batch_norms
from thesis_lib.pruning.layers import analyze_model


@dataclass(slots=True)
class Prediction:
    masks: torch.Tensor


class Segmenter(nn.Module):
    def __init__(self, run):
        super().__init__()
        self.run = run
        self.first, self.norm = nn.Conv2d(3, 12, 3), nn.BatchNorm2d(12)
        self.second = nn.Conv2d(12, 12, 3)

    def forward(self, images):
        return self.run(self, images)

    def train(self, mode=True):  # returns None, as overrides that freeze a backbone often do
        super().train(mode)


def run_plain(model, images):
    return model.second(model.norm(model.first(images)).relu())


def run_with_queries(model, images):
    features = model.first(images)
    assert len(features) and features.numel()
    return model.second(model.norm(features.contiguous().float()).relu())


FORWARDS = {
    "keywords": lambda m, x: m.second(input=torch.relu(input=m.norm(input=m.first(input=x)))),
    "direct forward": lambda m, x: m.second.forward(m.norm.forward(m.first.forward(x)).relu()),
    "queries and conversions": run_with_queries,
    "checkpointing": lambda m, x: checkpoint(run_plain, m, x, use_reentrant=False),
    "dataclass": lambda m, x: Prediction(run_plain(m, x)),
    "object": lambda m, x: SimpleNamespace(masks=[run_plain(m, x)], count=3),
    "class indices": lambda m, x: run_plain(m, x).argmax(1),
    "numpy": lambda m, x: run_plain(m, x).detach().numpy(),
    "top-k": lambda m, x: run_plain(m, x).flatten(1).topk(3),
    "threshold": lambda m, x: [masks[masks > 0] for masks in run_plain(m, x)],
}


@pytest.fixture
def images():
    return torch.rand(40, 3, 8, 8)


@pytest.mark.parametrize("options", [{"macs": 0.6}, {"speedup": 1.5, "batch_size": 2}])
@pytest.mark.parametrize("name", FORWARDS)
def test_calling_conventions_give_the_plain_models_result(images, mock_latency, name, options):
    model = Segmenter(run_plain)
    options = options | {"max_error": math.inf, "depthwise": False}
    expected = pruning.prune(model, images, **options)
    model.run = FORWARDS[name]
    actual = pruning.prune(model, images, **options)
    torch.testing.assert_close(actual.model.state_dict(), expected.model.state_dict())
    assert actual.error == pytest.approx(expected.error)


def test_model_that_returns_one_tensor_per_image(images):
    model = Segmenter(lambda m, x: list(run_plain(m, x)))
    result = pruning.prune(model, images, macs=0.6, max_error=math.inf)
    model.run = run_plain
    assert 0.5 < result.error / pruning.prune(model, images, macs=0.6, max_error=1).error < 2


def test_layers_without_a_batch_axis_or_a_gradient_are_named(images):
    model = Segmenter(lambda m, x: run_plain(m, x) + m.query(torch.ones(4)))
    model.query = nn.Linear(4, 1)
    report = pruning.prune(model, images, macs=0.9).report.set_index("layer")
    assert report["note"]["query"] == "skipped: its input has no batch axis"
    with pytest.raises(ValueError, match="no gradient reaches it"):
        pruning.prune(Segmenter(torch.no_grad()(run_plain)), images, speedup=2, batch_size=2)


class BatchNormAct2d(nn.BatchNorm2d):
    """Like timm's, it applies its dropout and activation."""

    def __init__(self, channel_count):
        super().__init__(channel_count)
        self.drop, self.act = nn.Identity(), nn.SiLU(inplace=True)

    def forward(self, x):
        return self.act(self.drop(super().forward(x)))


class FixedEpsilonNorm(torchvision.ops.FrozenBatchNorm2d):
    """Like DETR's, it has no `eps` attribute."""

    def __init__(self, channel_count):
        super().__init__(channel_count)
        del self.eps

    def forward(self, x):
        return nn.functional.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias
        )


class ClampedNorm(nn.BatchNorm2d):
    def forward(self, x):
        return super().forward(x).clamp(max=6)


@pytest.mark.parametrize(
    ("make_norm", "is_folded"),
    [
        (torchvision.ops.FrozenBatchNorm2d, True),
        (FixedEpsilonNorm, True),
        (nn.SyncBatchNorm, True),
        (BatchNormAct2d, True),
        (ClampedNorm, False),
        (lambda count: nn.BatchNorm2d(count, track_running_stats=False), False),
    ],
)
def test_folding_preserves_the_outputs(images, make_norm, is_folded, tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), make_norm(8), nn.Conv2d(8, 4, 3)).eval()
    for tensor in model[1].state_dict().values():
        tensor.copy_(0.5 + torch.rand(tensor.shape))
    with torch.no_grad():
        folded, plan = fold_batch_norms(model, analyze_model(model, images))
    assert plan.folded == (("1",) if is_folded else ())
    assert bool(analyze_model(folded, images).channel_groups) == is_folded
    pruning.saving.save_model(folded, tmp_path / "folded.safetensors", False)
    loaded = pruning.load(tmp_path / "folded.safetensors", model)
    torch.testing.assert_close(loaded(images), model(images))


@pytest.mark.parametrize("detector_type", [detection.RetinaNet, detection.FasterRCNN])
def test_torchvision_detectors_are_compared_before_their_post_processing(detector_type):
    backbone = nn.Sequential(nn.Conv2d(3, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, 32, 3, 2, 1))
    backbone.out_channels = 32
    anchors = AnchorGenerator(((8,),), ((1.0,),))
    options = {"anchor_generator": anchors, "score_thresh": 0.01}
    if detector_type is detection.FasterRCNN:
        options = {
            "rpn_anchor_generator": anchors,
            "rpn_post_nms_top_n_test": 2,
            "box_head": detection.faster_rcnn.TwoMLPHead(32, 8),
            "box_predictor": detection.faster_rcnn.FastRCNNPredictor(8, 3),
            "box_roi_pool": torchvision.ops.MultiScaleRoIAlign(["0"], 1, 1),
        }
    class_count = 3 if detector_type is detection.RetinaNet else None
    model = detector_type(backbone, class_count, min_size=32, max_size=32, **options).eval()
    samples = [(torch.rand(3, 32, 24 + index % 2 * 8), {"id": index}) for index in range(40)]
    loader = torch.utils.data.DataLoader(
        samples, 4, collate_fn=lambda b: tuple(zip(*b, strict=True))
    )
    result = pruning.prune(model, loader, macs=0.9, max_error=0.5)
    assert 0.85 < result.macs <= 0.9
    assert result.error > 0
    assert set(result.model([samples[0][0]])[0]) == {"boxes", "labels", "scores"}
    if detector_type is detection.FasterRCNN:
        notes = result.report.set_index("layer")["note"]
        assert notes["roi_heads.box_head.fc6"] == "skipped: it follows a data-dependent selection"
    assert 0 < pruning.recover(result.model, loader, teacher=model, epochs=1)[0] < math.inf
