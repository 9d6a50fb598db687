"""Chapter 2's figures: curves from comparisons, and images from the arrays of records."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import torch
from torch import Tensor

from thesis_lib import distortions
from thesis_lib.datasets.preprocessing import PADDED_SIZE, upscale_digits
from thesis_lib.evaluation.statistics import add_wilson_intervals
from thesis_lib.experiments.definition import ExperimentResult
from thesis_lib.experiments.digits.neocognitron import C_LAYER_DEPTHS
from thesis_lib.experiments.digits.sweeps import THESIS_SWEEPS
from thesis_lib.reporting import diagrams, explorer, plots
from thesis_lib.reporting.comparisons import select_reference
from thesis_lib.reporting.style import MARKERS, RED, SKY, WIDTH

ACCURACY_AXIS: dict[str, Any] = {"ylabel": "test accuracy (%)", "ylim": (0, 102)}
AMOUNT_LABELS = {
    "salt_and_pepper": "amount of noise",
    "gaussian": "deviation of noise",
    "rotation": "angle (degrees)",
    "shift": "shift (pixels)",
    "scale": "scale factor",
}


def draw_neocognitron_layers() -> None:
    fixed = [
        "U0: image\n65 × 65",
        "UG: contrast\n2 @ 65 × 65",
        "US1: edges\n16 @ 33 × 33",
        "UC1\n16 @ 17 × 17",
    ]
    learned = [
        "US2\n17 × 17",
        "UC2\n11 × 11",
        "US3\n11 × 11",
        "UC3\n11 × 11",
        "US4\n5 × 5",
        "UC4\nclasses",
    ]
    diagrams.draw_flowchart({"Fixed": fixed, "Learned from the output of UC1": learned})


def plot_upscaling(images: Tensor) -> None:
    """Show each of N x 1 x 28 x 28 `images` as it is, after the spline, and after the sigmoid."""
    stages = images, distortions.resize(images, PADDED_SIZE), upscale_digits(images)
    panels = [stage[index] for index in range(len(images)) for stage in stages]
    plots.plot_image_row(panels, ["28 × 28", "spline", "sigmoid"] * len(images))


def plot_growth(comparison: pd.DataFrame) -> None:
    plots.plot_curves(
        comparison, "shown", "planes", "layer", xlabel="patterns shown", xscale="log", yscale="log"
    )


def plot_scaling_by_source(comparison: pd.DataFrame) -> None:
    groups = comparison.groupby(["source", "data"], sort=False)
    _plot_scaling({f"{source}: {data_name}": rows for (source, data_name), rows in groups})


def plot_scaling_by_model(comparison: pd.DataFrame) -> None:
    """Plot the reference rows only."""
    groups = select_reference(comparison).groupby("model", sort=False)
    _plot_scaling(dict(list(groups)))


def _plot_scaling(tables: Mapping[str, pd.DataFrame]) -> None:
    """Plot accuracy and training time against the training set's size, a line for each table."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(WIDTH, 3.3))
    for (name, table), marker in zip(tables.items(), MARKERS, strict=False):
        rows = add_wilson_intervals(table)
        left.semilogx(rows["train"], rows["accuracy"], marker=marker, label=name)
        left.fill_between(rows["train"], rows["low"], rows["high"], alpha=0.2)
        right.loglog(rows["train"], rows["seconds"], marker=marker)
    for axes, label in (left, "test accuracy (%)"), (right, "training time (s)"):
        axes.set(xlabel="training patterns", ylabel=label)
        axes.grid(True)
    for axis in left.xaxis, right.xaxis, right.yaxis:
        axis.get_major_locator().set_params(subs=(1, 3), numticks=20)
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter("")
    plots.add_literal_legend(figure, left.lines, loc="outside lower center", ncols=3)


def plot_training_images(prepared: ExperimentResult) -> None:
    data_name = prepared.tables["prepared"]["data"].item()
    plots.plot_image_grids({data_name: prepared.get_tensor("train") / 255}, 20)
    plots.add_data_note(prepared)


def plot_discarded_images(prepared: ExperimentResult, synthetic: Mapping[str, Tensor]) -> None:
    """Show the named `synthetic` images, each 1 x 1 x 65 x 65, and then the discarded ones."""
    row = prepared.tables["prepared"].iloc[0]
    title = f"Synthetic: {', '.join(synthetic)}. Discarded from {row['data']}: {row['discarded']}"
    images = torch.cat([*synthetic.values(), prepared.get_tensor("discarded") / 255])
    plots.plot_image_grids({title: images}, 12)
    plots.add_data_note(prepared)


def plot_planes(result: ExperimentResult, index: int) -> None:
    """Show example digit `index` (0 or 1) in the neocognitron's layers."""
    input_names = ["U0", "UG on", "UG off"]
    mosaic: Any = [[*input_names, "UC4", "UC4"], *([layer] * 5 for layer in C_LAYER_DEPTHS)]
    _, axes = plt.subplot_mosaic(mosaic, figsize=(WIDTH, 4.6), height_ratios=[2.6, 1, 1, 1])
    for name, plane in zip(input_names, result.get_tensor(f"{index}/inputs"), strict=True):
        plots.show_image(axes[name], plane[None])
        axes[name].set_title(name, loc="left")
    for layer in C_LAYER_DEPTHS:
        planes = result.get_tensor(f"{index}/{layer}")
        plane_count = result.arrays[f"{layer}/plane_count"]
        plots.show_image(axes[layer], plots.make_image_grid(planes, 16))
        axes[layer].set_title(f"{layer}: {len(planes)} of {plane_count} planes", loc="left")
    scores = result.arrays[f"{index}/scores"]
    classes = result.arrays["classes"].tolist()
    colors = [RED if score == scores.max() else SKY for score in scores]
    axes["UC4"].bar(range(len(scores)), scores, color=colors)
    axes["UC4"].set_xticks(range(len(classes)), classes, parse_math=False)
    axes["UC4"].set(xlabel="class", ylabel="score", ylim=(0, 1))
    axes["UC4"].set_title("UC4", loc="left")
    plots.add_data_note(result)


def plot_validation_error(histories: pd.DataFrame) -> None:
    table = histories.assign(error=(100 - histories["score"]).clip(lower=0.1))
    plots.plot_curves(
        table, "epoch", "error", "network", ylabel="validation error (%)", yscale="log"
    )
    plots.use_integer_x_ticks()


def plot_feature_maps(result: ExperimentResult) -> None:
    panels = {"filters of layer 1, 7 × 7": result.get_tensor("filters")}
    for index, class_name in enumerate(result.arrays["example_classes"]):
        panels[f"layer 1, class {class_name}"] = result.get_tensor(f"{index}/layer1")
        panels[f"layer 2, class {class_name}"] = result.get_tensor(f"{index}/layer2")
    plots.plot_image_grids(panels)
    plots.add_data_note(result)


def plot_best_dbn_weights(result: ExperimentResult) -> None:
    title = f"{result.arrays['data_names'][0]}, {result.arrays['hidden_units']}"
    plots.plot_image_grids({title: result.get_tensor("best")}, 20)
    plots.add_data_note(result)


def plot_small_dbn_weights(result: ExperimentResult) -> None:
    digits_name, mnist_name = result.arrays["data_names"]
    panels = {
        f"{mnist_name}, pretrained": result.get_tensor("mnist"),
        f"{digits_name} reduced to 28 × 28, pretrained": result.get_tensor("reduced"),
        f"{mnist_name}, not pretrained": result.get_tensor("mnist, none"),
    }
    plots.plot_image_grids(panels, 25)
    plots.add_data_note(result)


def plot_class_like_weights(result: ExperimentResult) -> None:
    panels = {f"most like a {label}": result.get_tensor(f"similar/{label}") for label in (1, 0)}
    plots.plot_image_grids(panels, 10)
    plots.add_data_note(result)


def plot_autoencoder(result: ExperimentResult) -> None:
    weights = result.get_tensor("weights")
    silent = "{silent_units} of {units} are silent".format_map(result.tables["autoencoder"].iloc[0])
    panels = {
        f"weights of the {len(weights)} most active units; {silent}": weights,
        "input": result.get_tensor("inputs") / 255,
        "output": result.get_tensor("outputs") / 255,
    }
    plots.plot_image_grids(panels, 20)
    plots.add_data_note(result)


def show_distortion_explorer(result: ExperimentResult, curves: Mapping[str, pd.DataFrame]) -> None:
    titles_and_amounts = {
        "salt_and_pepper": ("salt and pepper", 0.2),
        "gaussian": ("Gaussian noise", 0.2),
        "rotation": ("rotation", 20),
        "shift": ("shift", 15),
        "scale": ("scale", 0.6),
    }
    sweeps = {}
    for name, (title, amount) in titles_and_amounts.items():
        sweeps[name] = explorer.DistortionSweep(title, AMOUNT_LABELS[name], amount, curves[name])
    explorer.show_explorer(result, sweeps)


def plot_distorted_digit(prepared: ExperimentResult, name: str, amounts: Sequence[float]) -> None:
    """Show the example digit under each of `amounts` of the distortion `name`."""
    image = prepared.get_tensor("example") / 255
    images = [THESIS_SWEEPS[name].distort(image, amount)[0] for amount in amounts]
    plots.plot_image_row(images, [f"{amount:g}" for amount in amounts], columns=11)
    for axes in plt.gcf().axes:  # a frame shows where the digit leaves the image
        axes.set_axis_on()
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="#cccccc")
    plots.add_data_note(prepared)


def plot_sweep(comparison: pd.DataFrame, name: str) -> None:
    """Plot accuracy against the amount of the distortion `name`, a panel for each source."""
    xlabel = AMOUNT_LABELS[name]
    plots.plot_curves(comparison, "amount", "accuracy", "model", xlabel=xlabel, **ACCURACY_AXIS)


def plot_user_robustness(result: ExperimentResult) -> None:
    """Plot the reader's network and A.2, a panel for each distortion."""
    table = result.tables["user_robustness"]
    figure, all_axes = plt.subplots(2, 3, figsize=(WIDTH, 5), sharey=True)
    for axes, (name, xlabel) in zip(all_axes.flat, AMOUNT_LABELS.items(), strict=False):
        curves = table[table["distortion"] == name].groupby("model", sort=False)
        for (model, rows), marker in zip(curves, MARKERS, strict=False):
            axes.plot(rows["amount"], rows["accuracy"], marker=marker, label=model)
            axes.fill_between(rows["amount"], rows["low"], rows["high"], alpha=0.2)
        axes.set(title=name.replace("_", " "), xlabel=xlabel, ylim=ACCURACY_AXIS["ylim"])
        axes.grid(True)
    figure.supylabel(ACCURACY_AXIS["ylabel"], size="medium")
    all_axes[-1, -1].set_axis_off()
    plots.add_literal_legend(all_axes[-1, -1], all_axes[0, 0].lines, loc="center")
    plots.add_setting_title(table)


def plot_cnn_variants(variants: pd.DataFrame, curves: Mapping[str, pd.DataFrame]) -> None:
    """Plot the reference variants' mean and range over seeds, with the neocognitron's curve."""
    titles = {"salt_and_pepper": "salt and pepper", "gaussian": "Gaussian", "shift": "shift"}
    keys = ["distortion", "model", "amount"]
    groups = select_reference(variants).groupby(keys, sort=False)
    means = groups["accuracy"].agg(accuracy="mean", low="min", high="max").reset_index()
    lines = [means]
    for name in titles:
        rows = select_reference(curves[name]).assign(distortion=name)
        is_plotted = rows["amount"].isin(means["amount"][means["distortion"] == name])
        lines.append(rows.loc[is_plotted & (rows["model"] == "neocognitron"), [*keys, "accuracy"]])
    table = pd.concat(lines)
    plots.plot_curves(table, "amount", "accuracy", "model", "distortion", **ACCURACY_AXIS)
    for axes, (name, title) in zip(plt.gcf().axes, titles.items(), strict=True):
        axes.set(title=title, xlabel=AMOUNT_LABELS[name])
