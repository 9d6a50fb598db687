"""The figures of chapter 1, in reading order."""

import math
from collections.abc import Sequence

import matplotlib.pyplot as plt
from torch import Tensor

from thesis_lib import models
from thesis_lib.experiments.definition import ExperimentResult
from thesis_lib.models import boltzmann, cells
from thesis_lib.reporting import diagrams, plots
from thesis_lib.reporting.models.tables import compute_lenet_shapes
from thesis_lib.reporting.style import GRAY, WIDTH

LINE_STYLES = ("o-", "s--")


def plot_receptive_fields() -> None:
    fields = {
        "bright spot": cells.make_center_surround_filter(31),
        "dark spot": -cells.make_center_surround_filter(31),
        "bright line": cells.make_gabor_filter(31, 90, wavelength=12),
        "dark line": -cells.make_gabor_filter(31, 90, wavelength=12),
        "oblique line": cells.make_gabor_filter(31, 45, wavelength=12),
        "edge": cells.make_gabor_filter(31, 90, wavelength=24, phase=90),
    }
    _, all_axes = plt.subplots(1, len(fields), figsize=(WIDTH, 1.6))
    for axes, (name, field) in zip(all_axes, fields.items(), strict=True):
        plots.show_image(axes, field[None] / field.abs().max(), signed=True)
        axes.set_title(name)


def plot_tuning_curves(
    angles: Sequence[int], offsets: Sequence[int], simple_maps: Tensor, complex_maps: Tensor
) -> None:
    """Plot the central cell of N x H x W maps: one for each angle, then one for each offset."""
    _, (left, right) = plt.subplots(1, 2, figsize=(WIDTH, 2.6), sharey=True)
    maps_by_cell = {"simple cell": simple_maps, "complex cell": complex_maps}
    for (name, planes), style in zip(maps_by_cell.items(), LINE_STYLES, strict=True):
        responses = planes[:, planes.shape[1] // 2, planes.shape[2] // 2]
        left.plot(angles, responses[: len(angles)], style, label=name)
        right.plot(offsets, responses[len(angles) :], style)
    left.set(xlabel="angle of the bar (degrees)", ylabel="response", xticks=range(0, 181, 45))
    right.set(xlabel="position of the bar (pixels)")
    left.legend(loc="upper right")


def plot_competition(patterns: Tensor, independent: Tensor, inhibited: Tensor) -> None:
    """Plot the training patterns, and the weights learned without and with lateral inhibition."""
    panels = {"training patterns": patterns[:, :, 9:24]}
    for word, weights in ("without", independent), ("with", inhibited):
        panels[f"{word} lateral inhibition"] = weights / weights.amax((2, 3), keepdim=True)
    plots.plot_image_grids(panels, columns=8)


def plot_line_templates(templates: Tensor, network: cells.TemplateNeocognitron) -> None:
    weights, _ = network.stages[0]
    panels = {"patterns": templates[:, 0, 9:24, 9:24], "weights": weights / weights.max()}
    plots.plot_image_grids(panels, columns=12)


def plot_bend_templates(templates: Tensor) -> None:
    plots.plot_image_grids({"patterns for S2": templates[:, 1, 9:24, 9:24]}, columns=14)


def plot_half_digit_templates(templates: Tensor) -> None:
    plots.plot_image_grids({"patterns for S3": templates[:, 1, 9:24, 6:27]}, columns=10)


def plot_digit_templates(templates: Tensor) -> None:
    images = templates.transpose(0, 1).flatten(0, 1)
    plots.plot_image_grids({"patterns for S4": images[:, 5:28, 3:30]}, columns=10)


def draw_neocognitron_layers(network: cells.TemplateNeocognitron) -> None:
    """Draw the layers' shapes. C4 is the maximum over each plane of S4, as in `predict`."""
    names = ["input", "S1", "C1", "S2", "C2", "S3", "C3", "S4"]
    layers = network.compute_activations(cells.draw_digits()[:1])[:-1]
    shapes = {name: tuple(layer.shape[1:]) for name, layer in zip(names, layers, strict=True)}
    diagrams.draw_layer_shapes(shapes | {"C4": (shapes["S4"][0], 1, 1)})


def plot_tolerance(result: ExperimentResult) -> None:
    _, (left, right) = plt.subplots(1, 2, figsize=(WIDTH, 2.6), sharey=True)
    for axes, distortion in (left, "shift"), (right, "slant"):
        groups = result.tables[f"{distortion}_tolerance"].groupby("network", sort=False)
        for (name, rows), style in zip(groups, LINE_STYLES, strict=True):
            axes.plot(rows[distortion], rows["correct"], style, label=name)
    left.set(
        xlabel="shift to the right (pixels)", ylabel="digits read correctly", ylim=(-0.5, 10.5)
    )
    right.set(xlabel="slant (sideways pixels for each pixel of height)")
    right.legend(loc="lower center")


def draw_lenet_layers() -> None:
    diagrams.draw_layer_shapes(compute_lenet_shapes(models.lenet5()))


def plot_lenet_feature_maps(result: ExperimentResult) -> None:
    panels = {"kernels of C1": result.get_tensor("kernels")}
    panels |= {name: result.get_tensor(name) for name in ("C1", "S2", "C3", "S4")}
    plots.plot_image_grids(panels, columns=[6, 6, 6, 16, 16])
    plots.add_data_note(result)


def plot_lenet_glyphs(result: ExperimentResult) -> None:
    panels = {"input": result.get_tensor("images")}
    for title, name in ("F6", "F6"), ("nearest centre", "nearest_centers"):
        glyphs = result.get_tensor(name).view(-1, 12, 7)
        panels[title] = (glyphs.clamp(-1, 1) + 1) / 2
    plots.plot_image_grids(panels)
    plots.add_data_note(result)


def plot_descent(result: ExperimentResult) -> None:
    table = result.tables["descent"]
    labels = table["method"] + table["learning rate"].map(", rate {:g}".format)
    ylabel = "squared error on the training set"
    plots.plot_curves(table.assign(label=labels), "epoch", "error", "label", None, ylabel=ylabel)
    plots.add_data_note(result)


def plot_gibbs_convergence(
    distances: Sequence[float], frequencies: Tensor, exact: Tensor, exact_samples: Tensor
) -> None:
    """Plot the distance after each sweep, and the final `frequencies` against `exact`.

    The distance of `exact_samples`, rows of unit states drawn from `exact`, is the noise floor.
    """
    exact_frequencies = boltzmann.compute_state_frequencies(exact_samples)
    noise_floor = boltzmann.compute_total_variation(exact_frequencies, exact)
    _, (left, right) = plt.subplots(1, 2)
    left.semilogy(range(1, len(distances) + 1), distances, "o-", label="Gibbs chains")
    left.axhline(noise_floor, color=GRAY, ls="--", label="as many exact samples")
    left.set(xlabel="sweeps over the units", ylabel="total variation distance")
    left.set_xticks(range(0, len(distances) + 1, 5))
    left.legend()
    right.loglog([1e-5, 1], [1e-5, 1], color=GRAY, lw=0.8)
    right.loglog(exact[frequencies > 0], frequencies[frequencies > 0], "o")
    right.set(xlabel="exact probability", ylabel="sampled frequency")


def draw_rbm() -> None:
    layers = {"visible $x$, biases $c$": 6, "hidden $h$, biases $b$": 4}
    diagrams.draw_layered_units(layers, ["weights $W$"])


def draw_gibbs_chain() -> None:
    states = ["x^{(0)}", "h^{(0)}", "x^{(1)}", "h^{(1)}", r"\cdots", "h^{(k-1)}", "x^{(k)}"]
    diagrams.draw_flowchart([[f"${state}$" for state in states]])


def plot_contrastive_divergence(result: ExperimentResult) -> None:
    _, (left, right) = plt.subplots(1, 2)
    groups = result.tables["log_likelihoods"].groupby("method", sort=False)
    for (method, rows), style in zip(groups, ("-", "--", "-."), strict=True):
        left.plot(rows["updates"], rows["log-likelihood"], style, label=method)
    pattern_count = len(boltzmann.make_bars_and_stripes(3))
    left.axhline(-math.log(pattern_count), color=GRAY, ls=":", label="best possible")
    left.set(xlabel="updates", ylabel="mean log-likelihood (nats)")
    left.legend()

    errors = result.tables["gradient_errors"]
    chain_count = errors["chains"].iloc[0]
    right.semilogx(errors["k"], errors["expected"], label="expected, by enumeration")
    right.semilogx(errors["k"], errors["sampled"], "s", label=f"sampled by {chain_count:,} chains")
    right.set(xlabel="Gibbs steps $k$", ylabel="relative error of the gradient", ylim=(0, None))
    right.legend()


def draw_dbn() -> None:
    layers = {"image $x$": 6, "$h_1$": 5, "$h_2$": 5, "$h_3$": 4}
    diagrams.draw_layered_units(layers, [f"RBM {k}: $W_{k}, b_{k}, c_{k}$" for k in (1, 2, 3)])


def plot_dbn_samples(result: ExperimentResult) -> None:
    filters = result.get_tensor("filters")
    panels = {
        f"weights of {len(filters)} units of the first RBM": filters,
        "start": result.get_tensor("images"),
    }
    for steps, samples in zip(
        result.arrays["gibbs_steps"], result.get_tensor("samples"), strict=True
    ):
        panels[f"after {steps} Gibbs steps"] = samples
    plots.plot_image_grids(panels)
    plots.add_data_note(result)


def plot_gradient_norms(result: ExperimentResult) -> None:
    table = result.tables["gradient_norms"]
    table = table.assign(label=table["gain"].map("g = {:g}".format))
    ylabel = r"$\|\delta_i\| \,/\, \|\delta_{30}\|$"
    plots.plot_curves(
        table,
        "layer",
        "relative norm",
        "label",
        None,
        xlabel="layer $i$",
        ylabel=ylabel,
        yscale="log",
    )
    plots.add_data_note(result)
