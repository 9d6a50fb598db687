"""Chapter 4's table, figure and quoted values for the ImageNet benchmark."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd

from thesis_lib.reporting.style import COLORS, GRAY, MARKERS, WIDTH

NETWORK_NAMES = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "deit_tiny_patch16_224": "DeiT-tiny",
    "mobilenetv3_small_100": "MobileNetV3-small",
    "convnext_atto": "ConvNeXt-atto",
}
FORMATS = {"speed-up": ".2f", "top-1": ".1f", "macs": ".0f"}


def name_networks(benchmark: pd.DataFrame) -> pd.DataFrame:
    """Replace timm's names, and sort the networks as in `NETWORK_NAMES`."""
    names = benchmark["network"].str.split(".").str[0].map(NETWORK_NAMES)
    order = {name: index for index, name in enumerate(NETWORK_NAMES.values())}
    table = benchmark.assign(network=names)
    return table.sort_values("network", key=lambda column: column.map(order), kind="stable")


def tabulate_methods(benchmark: pd.DataFrame) -> pd.DataFrame:
    table = name_networks(benchmark).rename(columns={"speedup": "speed-up", "top1": "top-1"})
    losses = [
        _format_loss(row) if row["method"] != "unpruned" else None for _, row in table.iterrows()
    ]
    table = table.assign(macs=100 * table["macs"], lost=losses)
    return table[["network", "method", "speed-up", "top-1", "lost", "macs"]]


def describe_methods(benchmark: pd.DataFrame) -> dict[str, str]:
    rows = name_networks(benchmark).set_index(["network", "method"])
    keys = {
        "resnet18_ours": ("ResNet-18", "ours"),
        "resnet18_int8": ("ResNet-18", "int8"),
        "resnet18_both": ("ResNet-18", "ours, then int8"),
        "resnet18_pixels": ("ResNet-18", "176 pixels"),
        "deit_ours": ("DeiT-tiny", "ours"),
        "deit_pixels": ("DeiT-tiny", "192 pixels"),
        "mobilenet_ours": ("MobileNetV3-small", "ours"),
        "mobilenet_pixels": ("MobileNetV3-small", "192 pixels"),
    }
    template = "{speedup:.2f} times the speed for a loss of {points_lost:.1f} points"
    return {name: template.format_map(rows.loc[key]) for name, key in keys.items()}


def plot_methods(benchmark: pd.DataFrame) -> None:
    """Plot the ResNets' accuracy against speed, without Torch-Pruning, which is far below."""
    table = name_networks(benchmark)
    table = table[table["network"].str.startswith("ResNet") & (table["method"] != "Torch-Pruning")]
    networks = table.groupby("network")
    figure, grid = plt.subplots(1, len(networks), figsize=(WIDTH, 3.4), squeeze=False)
    for axes, (network, rows) in zip(grid[0], networks, strict=True):
        for (_, row), color, marker in zip(rows.iterrows(), (GRAY, *COLORS), MARKERS, strict=False):
            point = row["speedup"], row["top1"], 1.96 * row["standard_error"]
            axes.errorbar(*point, fmt=marker, color=color, markersize=6, label=row["method"])
        axes.set(title=network, xlabel="speed-up in ONNX Runtime", ylabel="top-1 accuracy (%)")
        axes.grid()
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)


def _format_loss(row: Any) -> str:
    return f"{row['points_lost']:.1f} ± {1.96 * row['standard_error']:.1f}"
