"""The figures of chapter 6."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator
from torch import Tensor

from thesis_lib.evaluation.statistics import compute_ci_half_width, judge_differences
from thesis_lib.experiments.definition import ExperimentResult
from thesis_lib.experiments.further.glimpses import make_path_canvases
from thesis_lib.models.glimpses import PATCH_SIZE
from thesis_lib.reporting import diagrams, plots
from thesis_lib.reporting.comparisons import select_last_source
from thesis_lib.reporting.further.tables import compute_mean_widths
from thesis_lib.reporting.style import BLUE, COLORS, GRAY, GREEN, MARKERS, ORANGE, RED, WIDTH

SAMPLE_COLUMN_COUNT = 12
VERDICT_STYLES = {
    "better": (GREEN, ">"),
    "worse": (RED, "<"),
    "no clear difference": (GRAY, "o"),
}


def plot_preprocessed_samples(result: ExperimentResult) -> None:
    (data_name,) = result.records[0].provenance["data"]
    panels = {data_name: result.get_tensor("pixels") / 255}
    for variant in "local contrast", "ZCA":
        panels[variant] = result.get_tensor(variant)
    plots.plot_image_grids(panels, SAMPLE_COLUMN_COUNT)
    plots.add_data_note(result)


def plot_augmented_samples(result: ExperimentResult) -> None:
    panels = {variant: result.get_tensor(variant) / 255 for variant in result.arrays}
    plots.plot_image_grids(panels, SAMPLE_COLUMN_COUNT)
    plots.add_data_note(result)


def plot_pretrained_filters(result: ExperimentResult) -> None:
    _, all_axes = plt.subplots(2, 2, figsize=(WIDTH, 2.6))
    for (left, right), variant in zip(all_axes, ("belief network", "autoencoder"), strict=True):
        filters = result.get_tensor(f"{variant} filters")
        feature_maps = result.get_tensor(f"{variant} maps")
        plots.show_image(left, plots.make_image_grid(filters, 8, normalize=True), signed=True)
        plots.show_image(right, plots.make_image_grid(feature_maps, 8, normalize=True))
        left.set_title(variant, loc="left")
    plots.add_data_note(result)


def plot_gradient_norms(gradients: pd.DataFrame) -> None:
    """Plot the last source's medians over seeds, by layer."""
    rows = select_last_source(gradients)
    rows = rows.assign(line=rows["layers"] + ",\n" + rows["variant"])
    medians = rows.groupby(["data", "moment", "line", "layer"], sort=False)["size"].median()
    settings = {"ylabel": "relative size of gradient", "yscale": "log", "xticks": range(2, 13, 2)}
    plots.plot_curves(medians.reset_index(), "layer", "size", "line", "moment", **settings)


def plot_growth(widths: pd.DataFrame, spectra: pd.DataFrame) -> None:
    """Plot the last source's widths and ranks by stage, beside its final spectra."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(WIDTH, 3.3))
    means = compute_mean_widths(select_last_source(widths))
    for index, (layer, rows) in enumerate(select_last_source(spectra).groupby("layer")):
        style = {"color": COLORS[index], "marker": MARKERS[index]}
        left.plot(means.loc[layer, "widths"], label=f"layer {layer}", **style)
        left.plot(means.loc[layer, "ranks"], ":", **style)
        right.semilogy(rows["component"], rows["share"].clip(lower=1e-6), markevery=0.1, **style)
    left.set(xlabel="stage", ylabel="maps or components", xticks=range(1, 5), ylim=0)
    right.set(xlabel="component", ylabel="share of the variance")
    right.xaxis.get_major_locator().set_params(integer=True)
    figure.legend(loc="outside lower center", ncols=4)


def draw_glimpse_network() -> None:
    boxes = [
        "place\n$l_t$",
        "fine and coarse\npatches",
        "2 convolutions,\njoined with $l_t$",
        "LSTM\nstate $h_t$",
        "logits,\nand $l_{t+1}$",
    ]
    diagrams.draw_flowchart([boxes])


def plot_glimpse_accuracies(comparison: pd.DataFrame) -> None:
    """Plot the mean accuracy after each glimpse, with its 95% interval over seeds."""
    rows = pd.wide_to_long(comparison, "after", ["source", "variant", "run"], "glimpses", sep=" ")
    groups = rows.reset_index().groupby(["source", "data", "variant", "glimpses"], sort=False)
    means = groups["after"].agg(mean="mean", half_width=compute_ci_half_width).reset_index()
    means["low"] = means["mean"] - means["half_width"]
    means["high"] = means["mean"] + means["half_width"]
    plots.plot_curves(
        means, "glimpses", "mean", "variant", ylabel="test accuracy (%)", ylim=(0, 102)
    )


def plot_glimpse_paths(paths: pd.DataFrame) -> None:
    """Plot the last source's glimpses on the bundled digits, with a row for each variant."""
    canvases = make_path_canvases()
    _, all_axes = plt.subplots(2, len(canvases), figsize=(WIDTH, 3.2))
    variants = select_last_source(paths).groupby("variant", sort=False)
    colors = ORANGE, BLUE
    for row_axes, (variant, rows), color in zip(all_axes, variants, colors, strict=True):
        row_axes[0].set_ylabel(variant)
        for axes, canvas, (_, path) in zip(row_axes, canvases, rows.groupby("image"), strict=True):
            _draw_glimpse_path(axes, canvas, path, color)


def _draw_glimpse_path(axes: Axes, canvas: Tensor, path: pd.DataFrame, color: str) -> None:
    axes.imshow(canvas[0].numpy(), cmap="gray_r")
    axes.plot(path["x"], path["y"], color=color, marker="o", markevery=[0], lw=1.2)
    for corner in path[["x", "y"]].to_numpy() - PATCH_SIZE / 2:
        axes.add_patch(Rectangle(corner, PATCH_SIZE, PATCH_SIZE, fill=False, lw=0.5, ec=color))
    axes.set(xticks=[], yticks=[], title=" ".join(map(str, path["answer"])))
    axes.spines[:].set(visible=True, color="#cccccc")


def plot_gains(gains_by_label: dict[str, pd.Series]) -> None:
    """Plot each mean gain with its 95% interval, styled by its verdict."""
    figure, axes = plt.subplots(figsize=(WIDTH, 4.6))
    for position, gains in enumerate(gains_by_label.values()):
        color, marker = VERDICT_STYLES[judge_differences(gains)]
        half_width = compute_ci_half_width(gains)
        axes.errorbar(gains.mean(), position, xerr=half_width, color=color, marker=marker, ms=6)
    for verdict, (color, marker) in VERDICT_STYLES.items():
        axes.plot([], [], color=color, marker=marker, ms=6, label=verdict)
    axes.axvline(0, color="black", lw=0.8)
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_locator(FixedLocator([-30, -10, -3, -1, 0, 1, 3, 10, 30]))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(gains_by_label)), list(gains_by_label))
    axes.set(xlabel="gain in test accuracy (points)", ylim=(len(gains_by_label) - 0.5, -0.5))
    axes.grid(True)
    figure.legend(loc="outside lower center", ncols=3)
