"""The result of pruning: cost counters, output error and the per-layer report."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from thesis_lib.pruning import saving
from thesis_lib.pruning.allocation import count_layer_macs
from thesis_lib.pruning.batches import Batch, to_batch
from thesis_lib.pruning.calibration import MAX_HELD_OUT_COUNT
from thesis_lib.pruning.forms import UNFACTORIZED, Plan, copy_model, get_shape
from thesis_lib.pruning.layers import ModelAnalysis


@dataclass
class Pruned:
    """The result of `prune`.

    Attributes:
        model: The pruned copy, with the original's device, dtype and mode.
        report: One row per layer: form, rank, output channels, multiply-adds per image and
            parameters before and after, error, and the reason if it was skipped.
        plan: The structural changes that turn the original into `model`.
        macs: Fraction of the multiply-adds retained.
        parameters: Fraction of the parameters retained.
        error: Squared output error on held-out images, relative to the output variance. For
            several outputs, or channels of different scales, the largest.
        agreement: Fraction of the top-1 predictions on those images that equal the original's.
            NaN unless the first output holds class scores alone.
        speedup: Measured factors "layout", "folding", "pruning" and their product "total".
            Empty unless `prune` was called with `speedup` or `max_accuracy_drop`.
            For other budgets, `sweep_budgets` gives only "total".
        accuracy: Top-1 accuracy in percent, "original" and "pruned". Empty without
            `validation_data`.
    """

    model: nn.Module = field(repr=False)
    report: pd.DataFrame = field(repr=False)
    plan: Plan = field(repr=False)
    macs: float
    parameters: float
    error: float
    agreement: float = math.nan
    speedup: dict[str, float] = field(default_factory=dict)
    accuracy: dict[str, float] = field(default_factory=dict)
    # Some calibration images and held-out images, on the CPU, for `export_onnx`.
    _images: tuple[Batch, Batch] | None = field(default=None, repr=False, compare=False)

    def keep_images(self, calibration: Batch, held_out: Batch) -> None:
        def copy_images(images: Batch) -> Batch:  # a slice would keep all images in memory
            indices = list(range(min(len(images), MAX_HELD_OUT_COUNT)))
            return images[indices].to_cpu()

        self._images = copy_images(calibration), copy_images(held_out)

    def save(self, path: str | Path) -> None:
        """Write `.model`'s structure and current weights to `path`, for `pruning.load`."""
        saving.save_model(self.model, path, self.plan.channels_last)

    @torch.inference_mode(False)
    @torch.no_grad()
    def export_onnx(
        self, path: str | Path, *, int8: bool = False, max_error: float | None = None
    ) -> dict[str, float]:
        """Write `.model`, with its current weights, as one float32 or int8 ONNX file.

        Args:
            path: The file. It is written only if its outputs pass the check.
            int8: Add ONNX Runtime's static quantization, calibrated on the pruning's images.
            max_error: With `int8`, the largest error to accept. The default is as in `prune`.

        Returns:
            The file's "error" and "agreement" in ONNX Runtime, relative to `.model`.

        Raises:
            ImportError: If the onnx extra is not installed.
            ValueError: If the model cannot be exported, or the file's error is too large.
        """
        from thesis_lib.pruning.onnx_models import convert_and_check

        if self._images is None:
            raise ValueError("This result has no images. Export one that `prune` returned.")
        content, error, agreement = convert_and_check(self.model, *self._images, int8, max_error)
        saving.write_atomically(path, content)
        return {"error": error, "agreement": agreement}


def count_macs(model: nn.Module, images: Tensor | Batch) -> int:
    """Multiply-adds in convolutions, matrix products and attention, summed over `images`."""
    model = copy_model(model).requires_grad_(False)  # the counter fails on parameter views
    # The counter cannot see into fused attention or fused transformer layers.
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with (
            torch.no_grad(),
            sdpa_kernel(SDPBackend.MATH),
            FlopCounterMode(display=False) as counter,
        ):
            to_batch(images).run_model(model)
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)
    return counter.get_total_flops() // 2


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def make_layer_report(
    original: nn.Module,
    pruned: nn.Module,
    analysis: ModelAnalysis,
    plan: Plan,
    errors: dict[str, float],
) -> pd.DataFrame:
    rows = []
    for name, module in original.named_modules():
        if name not in analysis.layers and name not in analysis.skipped_layers:
            continue
        row = {
            "layer": name,
            "form": UNFACTORIZED,
            "rank": None,
            "channels": None,
            "macs_before": None,
            "macs_after": None,
            "parameters_before": count_parameters(module),
            "parameters_after": count_parameters(pruned.get_submodule(name)),
            "error": errors.get(name, 0.0),
            "note": "",
        }
        if name in analysis.skipped_layers:
            row["note"] = f"skipped: {analysis.skipped_layers[name]}"
        if layer := analysis.traced_layers.get(name):
            original_shape = get_shape(module)
            shape = plan.shapes.get(name, original_shape)
            row |= {"form": shape.form, "rank": shape.rank or None, "channels": shape.outputs}
            batch_size = analysis.traced_batch_size
            row["macs_before"] = count_layer_macs(layer, original_shape) // batch_size
            row["macs_after"] = count_layer_macs(layer, shape) // batch_size
            if shape == original_shape and not row["note"]:
                row["note"] = "kept whole: the budget is better spent elsewhere"
        rows.append(row)
    return make_report_table(rows)


def make_report_table(rows: Any) -> pd.DataFrame:
    """The report as a DataFrame, with nullable integers for the counts."""
    dtypes = dict.fromkeys(["rank", "channels", "macs_before", "macs_after"], "Int64")
    return pd.DataFrame(rows).astype(dtypes)
