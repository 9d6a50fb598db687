"""ImageNet accuracy against speed in ONNX Runtime, for pruning and what one might do instead.

python benchmarks/pruning_imagenet.py CALIBRATION_DIRECTORY VALIDATION_DIRECTORY NETWORK

The second directory has one subdirectory for each class index. The first image of each class is
for tuning, so the second is scored. Everything runs on one thread, and is timed at batch size 1.
The rows of NETWORK replace those in the table.
"""

import copy
import math
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import timm
import torch
import torch_pruning
from common import write_report
from PIL import Image
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from thesis_lib import pruning, results
from thesis_lib.pruning.batches import to_batch
from thesis_lib.pruning.onnx_models import OnnxSession, convert_model, quantize_model
from thesis_lib.pruning.timing import PairedTimer

SPEEDUP = {"speedup": 1.5, "runtime": "onnxruntime", "batch_size": 1}
REQUESTS = {
    "resnet18.a1_in1k": SPEEDUP,
    "resnet50.a1_in1k": SPEEDUP,
    "deit_tiny_patch16_224.fb_in1k": {"macs": 0.74},
    "mobilenetv3_small_100.lamb_in1k": SPEEDUP | {"speedup": 1.25},
    "convnext_atto.d2_in1k": {"macs": 0.74},
}
SIZE, SMALLER_SIZE = 224, 176
CALIBRATION_COUNT = 640  # by default, `prune` fits on 512 and holds out 128


class Variant(NamedTuple):
    method: str
    model: nn.Module
    size: int = SIZE
    seconds: float | None = None  # of CPU time, to make it
    is_quantized: bool = False


def read_images(model: nn.Module, paths: list[Path], size: int) -> Tensor:
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, size, size)}
    transform = timm.data.create_transform(**config)
    return torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])


def prune_by_magnitude(model: nn.Module, images: Tensor, max_macs: float) -> nn.Module:
    """Torch-Pruning in small steps down to `max_macs`, and then new normalization statistics."""
    model = copy.deepcopy(model)
    importance = torch_pruning.importance.GroupMagnitudeImportance()
    options = {"pruning_ratio": 0.5, "iterative_steps": 25, "ignored_layers": [model.fc]}
    with torch.enable_grad():
        pruner = torch_pruning.pruner.BasePruner(model, images[:1], importance, **options)
    while pruning.count_macs(model.eval(), images[:1]) > max_macs:
        pruner.step()
    update_bn(images[:128].split(32), model)
    return model.eval()


def make_variants(name: str, model: nn.Module, images: Tensor) -> Iterator[Variant]:
    start = time.process_time()
    result = pruning.prune(model, images, max_error=math.inf, **REQUESTS[name])
    seconds = time.process_time() - start
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(result, f"{peak_gb=:.2f}", result.report.to_string(), sep="\n", flush=True)
    yield Variant("unpruned", model)
    yield Variant("ours", result.model, seconds=seconds)
    if name.startswith("resnet"):
        yield Variant("ours, then int8", result.model, is_quantized=True)
        yield Variant("int8", model, is_quantized=True)
        yield Variant(f"{SMALLER_SIZE} pixels", model, SMALLER_SIZE)
        max_macs = pruning.count_macs(result.model, images[:1])
        yield Variant("Torch-Pruning", prune_by_magnitude(model, images, max_macs))
    elif name.startswith("deit"):  # its position embedding is interpolated
        smaller_model = copy.deepcopy(model)
        smaller_model.set_input_size((192, 192))
        yield Variant("192 pixels", smaller_model, 192)
    else:
        yield Variant("192 pixels", model, 192)


@torch.no_grad()
def compare_methods(calibration: Path, validation: Path, name: str) -> list[dict]:
    model = timm.create_model(name, pretrained=True).eval()
    paths = sorted(calibration.glob("*.JPEG"))
    indices = torch.randperm(len(paths), generator=torch.Generator().manual_seed(0))
    images = read_images(model, [paths[index] for index in indices[:CALIBRATION_COUNT]], SIZE)
    test_paths = [sorted((validation / str(label)).iterdir())[1] for label in range(1000)]
    rows, calls, test_images, is_correct = [], {}, {}, {}
    for variant in make_variants(name, model, images):
        if variant.size not in test_images:
            test_images[variant.size] = read_images(model, test_paths, variant.size)
        example = to_batch(test_images[variant.size][:1])
        content = convert_model(variant.model, example)
        if variant.is_quantized:
            content = quantize_model(content, to_batch(images[:128]))
        session = OnnxSession(content)
        calls[variant.method] = example.bind_model(session)
        logits = torch.cat([session(batch)[0] for batch in test_images[variant.size].split(4)])
        is_correct[variant.method] = 100.0 * (logits.argmax(1) == torch.arange(len(logits)))
        losses = is_correct["unpruned"] - is_correct[variant.method]
        macs = pruning.count_macs(variant.model, example) / pruning.count_macs(model, images[:1])
        row = {"network": name, "method": variant.method, "macs": macs, "speedup": None}
        row |= {
            "top1": is_correct[variant.method].mean().item(),
            "points_lost": losses.mean().item(),
        }
        row |= {"standard_error": losses.std().item() / len(losses) ** 0.5}
        rows.append(row | {"cpu_seconds": variant.seconds})
        print(rows[-1], flush=True)
    print("Timing", flush=True)
    timer = PairedTimer(calls, torch.device("cpu"))
    timer.measure_speedup("unpruned", "ours", tolerance=0.005)
    return [row | {"speedup": timer.get_speedup("unpruned", row["method"])} for row in rows]


if __name__ == "__main__":
    torch.set_num_threads(1)
    *directories, network = sys.argv[1:]
    new_rows = compare_methods(*map(Path, directories), network)
    table = results.read_benchmark("pruning_imagenet")
    write_report(
        "pruning_imagenet", table[table["network"] != network].to_dict("records") + new_rows
    )
