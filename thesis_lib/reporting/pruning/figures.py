"""The figures of chapter 4."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import pandas as pd
import torch
from matplotlib.patches import Rectangle
from torch import Tensor

from thesis_lib.experiments.definition import ExperimentResult
from thesis_lib.pruning.forms import FORMS, UNFACTORIZED
from thesis_lib.reporting import diagrams, plots
from thesis_lib.reporting.style import COLORS, GRAY, MARKERS, WIDTH

INPUT_BOX = "inputs $x$\n$C$ maps"
CONVOLUTION_BOX = "convolution\n$k × k$, to $N$"
FINAL_BOXES = ("ReLU", "pooling")
ACCURACY_LABEL = "test accuracy (%)"
MACS_LABEL = "multiply-adds kept (%)"


def find_similar_filters(filters: Tensor, count: int) -> list[int]:
    """Return the filter and nearest neighbors whose absolute correlations have the largest sum."""
    neighbors = torch.corrcoef(filters.flatten(1)).abs().topk(count)
    return neighbors.indices[neighbors.values.sum(1).argmax()].tolist()


def plot_filters(result: ExperimentResult) -> None:
    """Show the first layer's filters, with a frame around the three most similar."""
    filters = result.get_tensor("filters")
    _, all_axes = plt.subplots(2, len(filters) // 2, figsize=(WIDTH, 1.1))
    for axes, weights in zip(all_axes.flat, filters, strict=True):
        plots.show_image(axes, weights[None] / weights.abs().max(), signed=True)
    height, width = filters.shape[1:]
    for index in find_similar_filters(filters, 3):
        frame = Rectangle((-0.5, -0.5), width, height, fill=False, linewidth=2.5, clip_on=False)
        all_axes.flat[index].add_patch(frame)
    plots.add_data_note(result)


def compute_filter_components(filters: Tensor) -> Tensor:
    """Return the principal components of N x H x W filters, scaled by their singular values."""
    centered = filters.flatten(1) - filters.mean((1, 2))[:, None]
    _, singular_values, directions = torch.linalg.svd(centered, full_matrices=False)
    return (singular_values[:, None] * directions).view(filters.shape)


def plot_filter_components(result: ExperimentResult) -> None:
    filters = result.get_tensor("filters")
    panels = {"filters": filters, "components": compute_filter_components(filters)}
    plot_on_common_scale(panels, result)


def draw_observation() -> None:
    """Draw four feature maps, and the vector of their values at one position."""
    _, all_axes = plt.subplots(1, 5, figsize=(WIDTH, 2), width_ratios=[3, 3, 3, 3, 2])
    *map_axes, vector_axes = all_axes
    coordinates = range(1, 9)
    for channel, (axes, color) in enumerate(zip(map_axes, COLORS, strict=False), start=1):
        cells = torch.zeros(8, 8).numpy()
        axes.pcolormesh(coordinates, coordinates, cells, cmap="Greys", ec="#cccccc", lw=0.5)
        axes.add_patch(Rectangle((6.5, 5.5), 1, 1, color=color))
        axes.set(title=f"map {channel}", xlabel="$w$", ylabel="$h$", xticks=[1, 7], yticks=[1, 6])
        axes.set(aspect=1, ylim=(8.5, 0.5))
        axes.label_outer()
        vector_axes.add_patch(Rectangle((0, channel - 0.5), 1, 1, fc=color, ec="white"))
        vector_axes.text(1.2, channel, f"$x_{channel}[6, 7]$", va="center")
    vector_axes.set(title="$x[6, 7]$", xlim=(-0.5, 3), ylim=(4.5, 0.5), aspect=1)
    vector_axes.set_axis_off()


def plot_on_common_scale(panels: Mapping[str, Tensor], result: ExperimentResult) -> None:
    """Show titled grids of N x H x W images from `result`, all on one signed color scale."""
    scale = max(float(images.abs().quantile(0.999)) for images in panels.values())
    figure_size = (WIDTH, 1.3 * len(panels))
    _, all_axes = plt.subplots(len(panels), figsize=figure_size, squeeze=False)
    for axes, (title, images) in zip(all_axes[:, 0], panels.items(), strict=True):
        plots.show_image(axes, plots.make_image_grid(images / scale, 16), signed=True)
        axes.set_title(title, loc="left")
    plots.add_data_note(result)


def project_feature_maps(x: Tensor, mean: Tensor, q: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Return all components of C x H x W maps `x`, and `x` rebuilt from the first `rank`."""
    z = (x.permute(1, 2, 0) - mean) @ q.T
    x_hat = mean + z[..., :rank] @ q[:rank]
    return z.permute(2, 0, 1), x_hat.permute(2, 0, 1)


def plot_projection(result: ExperimentResult, method: str, rank: int) -> None:
    """Show the maps that `method` compresses, their components, and their reconstruction."""
    titles = {
        "inputs": "inputs of the second convolution",
        "outputs": "outputs of the first convolution",
    }
    feature_maps = result.get_tensor(f"{method}_feature_maps")
    mean = result.get_tensor(f"{method}_mean")
    directions = result.get_tensor(f"{method}_directions")
    components, reconstruction = project_feature_maps(feature_maps, mean, directions, rank)
    panels = {
        titles[method]: feature_maps,
        "components": components,
        f"from {rank} of {len(feature_maps)}": reconstruction,
    }
    plot_on_common_scale(panels, result)


def draw_method_a() -> None:
    pca_boxes = ["PCA\nto $r$", "inverse PCA\nto $C$"]
    factor_boxes = ["$Q_r$\n1 × 1, to $r$", "$W_s Q_r^\\top$\n$k × k$, to $N$"]
    diagrams.draw_flowchart(
        {
            "The layer": [INPUT_BOX, CONVOLUTION_BOX, *FINAL_BOXES],
            "With PCA and its inverse": [INPUT_BOX, *pca_boxes, CONVOLUTION_BOX, *FINAL_BOXES],
            "Merged": [INPUT_BOX, *factor_boxes, *FINAL_BOXES],
        }
    )


def draw_method_b() -> None:
    pca_boxes = ["PCA\nto $r$", "inverse PCA\nto $N$"]
    factor_boxes = ["$Q_r W_s$\n$k × k$, to $r$", "$Q_r^\\top$\n1 × 1, to $N$"]
    diagrams.draw_flowchart(
        {
            "With PCA and its inverse": [INPUT_BOX, CONVOLUTION_BOX, *pca_boxes, *FINAL_BOXES],
            "Merged": [INPUT_BOX, *factor_boxes, *FINAL_BOXES],
        }
    )


def plot_border_errors(squared_errors: Mapping[str, Tensor]) -> None:
    """Show the root of each H x W relative squared error, on a scale from 0 to 1."""
    figure_size = (0.75 * WIDTH, 2.5)
    figure, all_axes = plt.subplots(1, len(squared_errors), figsize=figure_size, sharey=True)
    for axes, (name, error) in zip(all_axes, squared_errors.items(), strict=True):
        image = axes.imshow(error.detach().sqrt().numpy(), cmap="Reds", vmin=0, vmax=1)
        axes.set(title=name, xlabel="column", ylabel="row")
        axes.label_outer()
    figure.colorbar(image, ax=all_axes, label="relative error")


def plot_stage_accuracies(comparison: pd.DataFrame, stages: Sequence[str]) -> None:
    """Draw a box for each of `stages`."""
    rows = comparison[comparison["network"].isin(stages)]
    plots.plot_boxes(rows, "network", "accuracy", ACCURACY_LABEL)


def plot_eigenvalues(comparison: pd.DataFrame) -> None:
    plots.plot_curves(
        comparison.query("method == 'outputs'"),
        "share",
        "eigenvalue",
        "layer",
        yscale="log",
        ylim=(1e-5, 1.5),
        xlabel="component, as a share of the maps",
        ylabel="eigenvalue / largest",
    )


def plot_layer_sensitivity(comparison: pd.DataFrame) -> None:
    plots.plot_curves(
        comparison.query("method == 'outputs'").dropna(subset="accuracy"),
        "share",
        "accuracy",
        "layer",
        xlabel="components kept, as a share of the maps",
        ylabel="validation accuracy (%)",
    )


def plot_plan(comparison: pd.DataFrame) -> None:
    """Plot each layer's multiply-adds before and after pruning, with a panel for each source."""
    colors = dict(zip(FORMS, COLORS, strict=False)) | {UNFACTORIZED: GRAY}
    sources = comparison.groupby("source", sort=False)
    figure, all_axes = plt.subplots(
        1, sources.ngroups, figsize=(WIDTH, 3), sharey=True, squeeze=False
    )
    bars = {}
    for axes, (source, rows) in zip(all_axes[0], sources, strict=True):
        rows = rows.assign(position=range(1, len(rows) + 1))
        axes.bar(rows["position"], rows["macs_before"] / 1e6, fill=False, ec="#999999")
        for form, layers in rows.groupby("form"):
            heights = layers["macs_after"] / 1e6
            bars[form] = axes.bar(layers["position"], heights, color=colors[form])
        axes.set_title(f"{source}: {rows['network'].iloc[0]}, {rows['data'].iloc[0]}")
        axes.set(xlabel="layer", ylabel="multiply-adds (millions)", xticks=rows["position"][::2])
        axes.label_outer()
    figure.legend(list(bars.values()), list(bars), loc="outside lower center", ncols=6)


def plot_budgets(comparison: pd.DataFrame) -> None:
    rows = comparison.query("stage != 'distilled'")
    plots.plot_curves(rows, "macs", "accuracy", "network", xlabel=MACS_LABEL, ylabel=ACCURACY_LABEL)


def plot_peer_macs(peers: pd.DataFrame) -> None:
    _plot_peer_curves(peers.assign(macs=100 * peers["macs"]), "macs", MACS_LABEL)


def plot_peer_speedups(peers: pd.DataFrame) -> None:
    _plot_peer_curves(peers, "speedup", "speed-up")
    for axes in plt.gcf().axes:
        axes.axvline(1, color=GRAY, linestyle="--", linewidth=0.8)


def _plot_peer_curves(peers: pd.DataFrame, x: str, xlabel: str) -> None:
    """Plot accuracy against column `x`. Each method's curve starts at the unpruned network."""
    unpruned = peers.query("method == 'unpruned'")
    parts = []
    for method, rows in peers.query("method != 'unpruned'").groupby("method", sort=False):
        parts += [unpruned.assign(method=method), rows.sort_values("macs", ascending=False)]
    plots.plot_curves(
        pd.concat(parts), x, "accuracy", "method", "network", xlabel=xlabel, ylabel=ACCURACY_LABEL
    )
    plt.gcf().set_figheight(4.2)


def plot_user_pruning(result: ExperimentResult) -> None:
    """Plot the accuracy and multiply-adds of the reader's network and of A.2 at each stage."""
    table = result.tables["user_pruning"]
    figure, (left, right) = plt.subplots(1, 2, figsize=(WIDTH, 3.6), sharey=True)
    for (model, rows), marker in zip(table.groupby("model", sort=False), MARKERS, strict=False):
        left.plot(rows["accuracy"], rows["network"], marker, markersize=5, label=model)
        right.plot(rows["macs"], rows["network"], marker, markersize=5)
    left.set(xlabel="test accuracy (%)", ylabel="stage")
    left.invert_yaxis()
    right.set(xlabel="multiply-adds kept (% of its own)", xlim=0)
    for axes in left, right:
        axes.grid(True)
    plots.add_literal_legend(figure, left.lines, loc="outside lower center", ncols=2)
    plots.add_setting_title(table)
