"""The figures that the chapters share."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from IPython.display import Image, display
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor
from torchvision.utils import make_grid

from thesis_lib.config.dataset_registry import DATASETS
from thesis_lib.experiments.definition import ExperimentResult
from thesis_lib.reporting.style import BLUE, COLORS, GRAY, MARKERS, WIDTH

MAX_MARKER_COUNT = 40  # a line with more points has no markers
NOTE_LINE_LENGTH = 120  # characters


def show_as_jpeg() -> None:
    """Show the current figure. As a PNG, a photograph is several times as large."""
    buffer = io.BytesIO()
    plt.savefig(buffer, format="jpeg", pil_kwargs={"quality": 85})
    plt.close()
    display(Image(buffer.getvalue()))


def show_image(axes: Axes, image: Tensor, signed: bool = False) -> None:
    """Draw C x H x W in [0, 1], with 1 as black if C is 1; if `signed`, [-1, 1] as blue to red."""
    pixels = image.detach().float().cpu().permute(1, 2, 0).squeeze(2)
    if pixels.ndim == 3:
        axes.imshow(((pixels + 1) / 2 if signed else pixels).nan_to_num(1).clamp(0, 1).numpy())
    else:
        colormap = plt.get_cmap("RdBu_r" if signed else "gray_r").with_extremes(bad="#cccccc")
        axes.imshow(pixels.numpy(), cmap=colormap, vmin=-1 if signed else 0, vmax=1)
    axes.set_axis_off()


def make_image_grid(images: Tensor, columns: int, normalize: bool = False) -> Tensor:
    """Tile N x C x H x W or N x H x W images. `normalize` divides each by its maximum magnitude."""
    images = images.detach().float().cpu()
    images = images[:, None] if images.ndim == 3 else images
    if normalize:
        images = images / images.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-12)
    return make_grid(images, columns, padding=1, pad_value=torch.nan)[: images.shape[1]]


def plot_image_grids(panels: Mapping[str, Tensor], columns: int | Sequence[int] = 16) -> None:
    """Stack one titled, full-width grid of images for each entry of `panels`.

    If a panel has values outside [0, 1], as weights and feature maps do, each of its images is
    normalized. If any value is negative, the colormap runs from blue to red.
    """
    column_counts = [columns] * len(panels) if isinstance(columns, int) else columns
    grids = []
    for images, column_count in zip(panels.values(), column_counts, strict=True):
        is_out_of_range = bool(images.min() < 0 or images.max() > 1)
        grids.append(make_image_grid(images, column_count, normalize=is_out_of_range))
    heights = [min(WIDTH * grid.shape[1] / grid.shape[2], 5) for grid in grids]
    figure_size = (WIDTH, sum(heights) + 0.32 * len(panels))
    _, all_axes = plt.subplots(
        len(panels), figsize=figure_size, height_ratios=heights, squeeze=False
    )
    for axes, grid, (title, images) in zip(all_axes[:, 0], grids, panels.items(), strict=True):
        show_image(axes, grid, signed=bool(images.min() < 0))
        axes.set_title(title, loc="left", parse_math=False)


def plot_image_row(
    images: Tensor | Sequence[Tensor], titles: Sequence[Any], columns: int = 10
) -> None:
    """Plot titled images in rows of at most `columns`."""
    row_count = math.ceil(len(images) / columns)
    columns = min(columns, len(images))
    image_size = min(WIDTH / columns, 1.8)
    figure_size = (image_size * columns, row_count * (image_size + 0.3))
    _, all_axes = plt.subplots(row_count, columns, figsize=figure_size, squeeze=False)
    for axes in all_axes.flat:
        axes.set_axis_off()
    for axes, image, title in zip(all_axes.flat, images, titles, strict=False):
        show_image(axes, image)
        axes.set_title(str(title), fontsize=9, parse_math=False)


def plot_curves(
    table: pd.DataFrame, x: str, y: str, by: str, panels: str | None = "source", **settings: Any
) -> None:
    """Plot a line for each value in column `by`, and a panel for each in column `panels`.

    Columns `low` and `high` give an error band. `settings` are passed to `Axes.set`.
    """
    figure, subplots = _make_panels(table, panels)
    names = list(table[by].unique())
    lines = {}
    for axes, rows in subplots:
        for name, points in rows.groupby(by, sort=False):
            index = names.index(name) % len(COLORS)
            marker = MARKERS[index] if len(points) <= MAX_MARKER_COUNT else ""
            (lines[name],) = axes.plot(points[x], points[y], color=COLORS[index], marker=marker)
            if "low" in points:
                axes.fill_between(
                    points[x], points["low"], points["high"], fc=COLORS[index], alpha=0.2
                )
        axes.set(**({"xlabel": x, "ylabel": y} | settings))
        axes.label_outer()
    if len(names) > 1:
        handles = [lines[name] for name in names]
        columns = len(names) if len(names) <= 5 else 4
        figure.legend(handles, names, loc="outside lower center", ncols=columns)


def plot_boxes(table: pd.DataFrame, x: str, y: str, ylabel: str) -> None:
    """Draw box plots of `y` grouped by `x`, with a dot for each run and a panel for each source."""
    _, subplots = _make_panels(table, "source")
    for axes, rows in subplots:
        draw_boxes(axes, dict(list(rows.groupby(x, sort=False)[y])), showfliers=False)
        axes.tick_params(axis="x", labelsize=8)
        axes.set_ylabel(ylabel)
        axes.label_outer()


def draw_boxes(axes: Axes, groups: Mapping[Any, pd.Series], **options: Any) -> None:
    """Draw a box for each group, and a dot for each value. `options` go to `Axes.boxplot`."""
    samples = [values.dropna() for values in groups.values()]
    labels = [str(name).replace(" ", "\n") for name in groups]
    axes.boxplot(samples, tick_labels=labels, widths=0.6, **options)
    for position, values in enumerate(samples, start=1):
        offsets = np.linspace(-0.2, 0.2, len(values))
        axes.plot(position + offsets, values, "o", color=BLUE, alpha=0.5)


def add_literal_legend(parent: Axes | Figure, lines: Sequence[Any], **options: Any) -> None:
    """Add a legend whose labels are users' text, and so are not parsed as mathematics."""
    legend = parent.legend(lines, [line.get_label() for line in lines], **options)
    for text in legend.get_texts():
        text.set_parse_math(False)


def add_setting_title(table: pd.DataFrame) -> None:
    """Title the current figure with the data, sizes and schedule of the table's first row."""
    template = "{data}: {train:,} training and {test:,} test images, {schedule}"
    plt.suptitle(template.format_map(table.iloc[0]), size="medium", parse_math=False)


def use_integer_x_ticks() -> None:
    for axes in plt.gcf().axes:
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def _make_panels(
    table: pd.DataFrame, by: str | None
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Return a figure, and the axes and rows for each value in column `by`."""
    groups = list(table.groupby(by, sort=False)) if by else [("", table)]
    width = WIDTH if len(groups) > 1 else 0.75 * WIDTH
    figure, all_axes = plt.subplots(
        1, len(groups), figsize=(width, 3.3), sharey=True, squeeze=False
    )
    panels = []
    for axes, (name, rows) in zip(all_axes[0], groups, strict=True):
        title = str(name)
        if "data" in rows:
            title += ": " + ", ".join(map(str, rows["data"].unique()))
        axes.set_title(title.lstrip(": "), parse_math=False)
        axes.grid(True)
        panels.append((axes, rows))
    return figure, panels


def format_data_note(result: ExperimentResult, photographers: Sequence[str] = ()) -> str:
    """Return the data sets, with their credits, and the seed of the result's first record."""
    provenance = result.records[0].provenance
    names = []
    for name in provenance["data"]:
        has_credit = name in DATASETS and DATASETS[name].credit
        names.append(f"{name} ({DATASETS[name].credit})" if has_credit else name)
    note = f"Data: {', '.join(names)}; seed {provenance['seed']}"
    if provenance.get("profile") == "demo":
        note += "; demo profile"
    if provenance.get("images_removed"):
        note += "; its images may not be redistributed, so they are blank"
    if credited := dict.fromkeys(filter(None, photographers)):
        note += f". Photographs by {', '.join(credited)}"
    return note


def add_data_note(result: ExperimentResult, photographers: Sequence[str] = ()) -> None:
    """Name, in a corner of the current figure, the data and seed of the record that it shows."""
    if not result.records[0].provenance["data"]:
        return
    note = textwrap.fill(format_data_note(result, photographers), NOTE_LINE_LENGTH)
    figure = plt.gcf()
    # A figure's legend follows the bottom edge of the saved image, so it would cover a note there.
    y, alignment = (1, "bottom") if figure.legends else (-0.01, "top")
    figure.text(1, y, note, ha="right", va=alignment, size="small", color=GRAY, parse_math=False)
