"""The figures of chapter 3 that are drawn from records and comparisons."""

import math
from collections.abc import Sequence
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from thesis_lib.datasets.photos import SCALES
from thesis_lib.experiments.definition import ExperimentResult
from thesis_lib.experiments.photographs.replicates import rank_by_validation
from thesis_lib.reporting import plots
from thesis_lib.reporting.style import WIDTH
from thesis_lib.training.optimizers import SCHEDULES

FEATURE_MAP_COLUMNS = 16


def plot_class_samples(samples: ExperimentResult) -> None:
    images = samples.get_tensor("images_by_class") / 255
    class_count, _, _, image_size, _ = images.shape
    grid = plots.make_image_grid(images.transpose(0, 1).flatten(0, 1), class_count)
    _, axes = plt.subplots(figsize=(WIDTH, 3.5))
    axes.imshow(grid.nan_to_num(1).permute(1, 2, 0).numpy())
    centers = _compute_cell_centers(class_count, image_size)
    axes.set_xticks(centers, [name[:10] for name in samples.arrays["classes"]], fontsize=9)
    axes.xaxis.tick_top()
    axes.set(yticks=[], frame_on=False)
    _show_with_data_note(samples)


def plot_color_channels(samples: ExperimentResult) -> None:
    rgb, yuv = samples.get_tensor("rgb") / 255, samples.get_tensor("yuv")
    _, all_axes = plt.subplots(7, figsize=(WIDTH, 3.3))
    plots.show_image(all_axes[0], plots.make_image_grid(rgb, len(rgb)))
    for channel in range(3):
        rgb_grid = plots.make_image_grid(1 - rgb[:, channel], len(rgb))
        plots.show_image(all_axes[1 + channel], rgb_grid)
        yuv_grid = plots.make_image_grid(yuv[:, channel] / 3, len(yuv))
        plots.show_image(all_axes[4 + channel], yuv_grid, signed=True)
    for axes, name in zip(all_axes, ["image", *"RGBYUV"], strict=True):
        axes.text(-0.01, 0.5, name, ha="right", va="center", transform=axes.transAxes)
    _show_with_data_note(samples)


def plot_schedules_and_spectrum(spectrum: ExperimentResult) -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(WIDTH, 2.7))
    for name, line_style in ("one-cycle", "-"), ("halving", "--"):
        left.plot(np.linspace(0, 100, 600), SCHEDULES[name](600), line_style, label=name)
    left.set(xlabel="share of the training (%)", ylabel="rate, relative to its peak")
    left.legend()
    ranks = range(1, len(spectrum.arrays["after"]) + 1)
    right.semilogy(ranks, spectrum.arrays["after"], label="orthogonalised")
    right.semilogy(ranks, spectrum.arrays["before"], "--", label="gradient")
    right.set(xlabel="rank", ylabel="singular value")
    right.legend()
    plots.add_data_note(spectrum)


def plot_learning_curves(curves: pd.DataFrame, column: str, ylabel: str) -> None:
    """Plot the mean of `column` over the seeds, in a band from its minimum to its maximum."""
    epochs = curves.groupby(["source", "data", "network", "epoch"], sort=False)[column]
    bands = epochs.agg(mean="mean", low="min", high="max").reset_index()
    plots.plot_curves(bands, "epoch", "mean", "network", ylabel=ylabel)
    plots.use_integer_x_ticks()


def plot_confusion_matrices(confusions: pd.DataFrame, network: str) -> None:
    """Draw one network's confusion matrix for each source, with only the errors shaded."""
    groups = confusions[confusions["network"] == network].groupby(["source", "data"], sort=False)
    figure_size = (WIDTH / 2 * len(groups), 4.2)
    _, all_axes = plt.subplots(1, len(groups), figsize=figure_size, squeeze=False)
    for axes, ((source, data_name), rows) in zip(all_axes[0], groups, strict=True):
        names = [name[:10] for name in rows["truth"].unique()]
        counts = torch.tensor(rows["images"].to_numpy()).view(len(names), -1)
        errors = counts.clone().fill_diagonal_(0).numpy()
        axes.imshow(errors, cmap="Oranges", vmin=0, vmax=1.5 * max(int(errors.max()), 1))
        for y, x in counts.nonzero().tolist():
            axes.text(x, y, int(counts[y, x]), ha="center", va="center", fontsize=7)
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
        axes.set(title=f"{source}: {data_name}", xlabel="predicted class", ylabel="true class")


def plot_filters(filters: pd.DataFrame) -> None:
    plots.plot_image_grids(_make_filter_panels(filters))


def plot_alexnet_filters(changes: pd.DataFrame, alexnet: ExperimentResult) -> None:
    """Draw the change in the first filters for each source, above the weights of `alexnet`."""
    best = replace(alexnet, records=rank_by_validation(alexnet.records)[:1])
    title = f"the weights themselves, on {best.records[0].tables['run']['data'].iloc[0]}"
    plots.plot_image_grids(_make_filter_panels(changes) | {title: best.get_tensor("weights")})
    plots.add_data_note(best)


def plot_nin_maps(result: ExperimentResult) -> None:
    titles = {
        "first": "first stage: 48 of 96 maps",
        "second": "second stage: 48 of 192 maps",
        "third": "third stage: one map for each class",
    }
    _plot_feature_maps(result, titles)


def plot_first_layer_maps(result: ExperimentResult) -> None:
    titles = {
        "plain": "A.4",
        "5x5": "A.7, 5 × 5",
        "3x3": "A.7, 3 × 3",
        "pooled": "A.7, pooled",
        "1x1": "A.7, 1 × 1",
    }
    _plot_feature_maps(result, titles)


def plot_alexnet_maps(result: ExperimentResult, image_index: int) -> None:
    titles = {"first": "first layer: 48 maps", "second": "second layer: 48 of 128 maps"}
    _plot_feature_maps(result, titles, image_index)


def plot_photo_samples(samples: ExperimentResult) -> None:
    class_names = samples.arrays["classes"][samples.arrays["labels"]].tolist()
    plots.plot_image_row(samples.get_tensor("images") / 255, class_names, columns=5)
    _show_with_data_note(samples, samples.arrays["photographers"])


def plot_test_crops(samples: ExperimentResult) -> None:
    """Draw a row for each scale: the five crops, then their horizontal flips."""
    crops = samples.get_tensor("crops") / 255
    crops = torch.cat([crops, crops.flip(-1)], dim=1)
    scale_count, column_count, _, crop_size, _ = crops.shape
    grid = plots.make_image_grid(crops.flatten(0, 1), column_count)
    _, axes = plt.subplots(figsize=(WIDTH, 3.6))
    axes.imshow(grid.nan_to_num(1).permute(1, 2, 0).numpy())
    positions = ["centre", "top left", "top right", "bottom\nleft", "bottom\nright"]
    axes.set_xticks(_compute_cell_centers(column_count, crop_size), positions * 2, fontsize=8)
    axes.set_yticks(_compute_cell_centers(scale_count, crop_size), map(str, SCALES))
    axes.set(xlabel="five positions, then their horizontal flips", ylabel="short side (pixels)")
    axes.set_frame_on(False)
    _show_with_data_note(samples, samples.arrays["crop_photographers"])


def plot_accuracy_spread(accuracies: pd.DataFrame) -> None:
    """Draw box plots by crop count, with a panel and a vertical scale for each source."""
    panels = list(accuracies.groupby(["source", "data"], sort=False))
    width_ratios = [1.3 if source == "thesis" else 2 for (source, _), _ in panels]
    _, all_axes = plt.subplots(1, len(panels), width_ratios=width_ratios, squeeze=False)
    for axes, ((source, data_name), rows) in zip(all_axes[0], panels, strict=True):
        plots.draw_boxes(axes, dict(list(rows.groupby("patches")["accuracy"])), whis=(0, 100))
        axes.set_title(f"{source}: {data_name}", parse_math=False)
        axes.set(xlabel="patches", ylabel="test accuracy (%)")


def plot_ensemble_sizes(ensembles: pd.DataFrame) -> None:
    rows = ensembles.query("source != 'thesis'")
    labels = rows["patches"].map({1: "1 patch", 10: "10 patches", 40: "40 patches"})
    axis_labels = {"xlabel": "networks averaged", "ylabel": "test accuracy (%)"}
    plots.plot_curves(rows.assign(label=labels), "members", "accuracy", "label", **axis_labels)
    plots.use_integer_x_ticks()


def _plot_feature_maps(
    result: ExperimentResult, titles: dict[str, str], image_index: int = 0
) -> None:
    """Draw an input image beside a grid of feature maps for each array name in `titles`."""
    panels = {title: result.get_tensor(name)[image_index] / 255 for name, title in titles.items()}
    row_counts = [math.ceil(len(images) / FEATURE_MAP_COLUMNS) for images in panels.values()]
    heights = [0.4 + 0.4 * row_count for row_count in row_counts]
    _, axes_by_title = plt.subplot_mosaic(
        [["input", title] for title in panels],
        figsize=(WIDTH, sum(heights)),
        width_ratios=[1, 4],
        height_ratios=heights,
    )
    plots.show_image(axes_by_title["input"], result.get_tensor("images")[image_index] / 255)
    axes_by_title["input"].set_title(result.arrays["class_names"][image_index], parse_math=False)
    for title, images in panels.items():
        plots.show_image(axes_by_title[title], plots.make_image_grid(images, FEATURE_MAP_COLUMNS))
        axes_by_title[title].set_title(title, loc="left")
    photographers = result.arrays.get("photographers", [])
    _show_with_data_note(result, photographers[image_index : image_index + 1])


def _make_filter_panels(filters: pd.DataFrame) -> dict[str, Tensor]:
    """Return N x 3 x H x W filters by title, from a table with a column for each weight."""
    panels = {}
    for key, rows in filters.groupby(["source", "filters", "data"], sort=False):
        weights = torch.tensor(rows.loc[:, "w0":].to_numpy())
        kernel_size = math.isqrt(weights.shape[1] // 3)
        panels["{}: {}, on {}".format(*key)] = weights.reshape(-1, 3, kernel_size, kernel_size)
    return panels


def _compute_cell_centers(cell_count: int, cell_size: int) -> list[int]:
    """Return the pixel coordinate of each cell's center in a grid with one pixel of padding."""
    return [(cell_size + 1) * index + cell_size // 2 for index in range(cell_count)]


def _show_with_data_note(result: ExperimentResult, photographers: Sequence[str] = ()) -> None:
    plots.add_data_note(result, photographers)
    plots.show_as_jpeg()
