"""The printed tables of chapter 3, and the thesis's rows in them."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import torch
from torch import nn

from thesis_lib import models, pruning, results
from thesis_lib.datasets.photo_directories import IMAGENET20
from thesis_lib.evaluation.statistics import format_mean_with_ci
from thesis_lib.experiments.definition import ExperimentResult
from thesis_lib.experiments.photographs.alexnet import get_ensemble_size

SETTING_COLUMNS = ["data", "train", "test", "schedule"]
THESIS_CIFAR_SETTING = {"data": "cifar10", "train": 50_000, "test": 10_000}
THESIS_PHOTO_SETTING = {"data": "imagenet20", "train": 24_000, "test": 2000, "patches": 40}
THESIS_ENSEMBLES = [THESIS_PHOTO_SETTING | {"runs": 30, "members": 5, "accuracy": 86.6}]


def format_split_sizes(samples: ExperimentResult) -> str:
    """Return the data set's name, and its numbers of training, validation and test images."""
    return f"{samples.arrays['name']} {samples.arrays['split_sizes'].tolist()}"


def format_channel_statistics(samples: ExperimentResult) -> str:
    """Return each color space's standard deviations, and the correlations of its channel pairs."""
    lines = []
    for name, title in {"rgb": "RGB", "yuv": "normalised YUV"}.items():
        deviations = ", ".join(f"{value:.2f}" for value in samples.arrays[f"{name}_std"])
        upper_triangle = samples.arrays[f"{name}_correlation"][[0, 0, 1], [1, 2, 2]]
        correlations = ", ".join(f"{value:.2f}" for value in upper_triangle)
        lines.append(f"{title:>14}: deviations {deviations}; correlations {correlations}")
    return "\n".join(lines)


def make_cost_table() -> pd.DataFrame:
    factories: dict[str, Callable[[], nn.Module]] = {
        "A.4": models.cifar_plain,
        "A.5": models.cifar_nin,
        "A.7": models.cifar_inception,
    }
    rows = []
    for network, make_model in factories.items():
        model = make_model().eval()
        mac_count = pruning.count_macs(model, torch.zeros(1, 3, 32, 32))
        row = {
            "network": network,
            "convolutions": sum(isinstance(layer, nn.Conv2d) for layer in model.modules()),
            "parameters": pruning.count_parameters(model),
            "multiply-adds, millions": round(mac_count / 1e6),
        }
        rows.append(row)
    return pd.DataFrame(rows)


def make_cifar_accuracy_table(accuracies: pd.DataFrame) -> pd.DataFrame:
    """Return the mean and best accuracy by source and network, after the thesis's."""
    reported = results.read_reported("B09")["unpruned"]
    thesis_rows: list[dict[str, Any]] = [
        {"network": "A.4", "best": 83.3},
        {
            "network": "A.5",
            "runs": len(reported),
            "mean": format_mean_with_ci(reported),
            "best": reported.max(),
        },
        {"network": "A.7", "runs": 3, "best": 91.63},
    ]
    rows = [{"source": "thesis", **THESIS_CIFAR_SETTING, **row} for row in thesis_rows]
    for (source, network), group in accuracies.groupby(["source", "network"], sort=False):
        rows.append({"source": source, "network": network, **_summarize_runs(group)})
    return pd.DataFrame(rows)[["source", "network", "mean", "best", *SETTING_COLUMNS, "runs"]]


def count_errors_by_pair(confusions: pd.DataFrame) -> pd.Series:
    """Return one network's errors for each unordered pair of classes, indexed by "a and b"."""
    errors = confusions.query("truth != answer")
    pairs = [" and ".join(sorted(pair)) for pair in errors[["truth", "answer"]].to_numpy()]
    return errors.assign(pair=pairs).groupby("pair")["images"].sum()


def make_confused_pair_table(confusions: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for key, group in confusions.groupby(["source", "data", "network"], sort=False):
        error_counts = count_errors_by_pair(group)
        largest_counts = error_counts.nlargest(2).items()
        cells = [f"{pair} ({count})" if count else None for pair, count in largest_counts]
        rows.append([*key, error_counts.sum(), *cells])
    columns = ["source", "data", "network", "errors", "most confused", "next"]
    return pd.DataFrame(rows, columns=columns)


def make_imagenet_class_table() -> pd.DataFrame:
    synsets, names = list(IMAGENET20), list(IMAGENET20.values())
    plants = {"plant or fungus": names[:10], "directory": synsets[:10]}
    animals = {"animal": names[10:], "its directory": synsets[10:]}
    return pd.DataFrame(plants | animals)


def read_thesis_alexnet_runs() -> pd.DataFrame:
    """Return the thesis's accuracy for each of its 30 runs of A.8 (Table B.10)."""
    accuracies = results.read_reported("B10")["unpruned"]
    return pd.DataFrame(THESIS_PHOTO_SETTING | {"accuracy": accuracies})


def make_crop_count_table(accuracies: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (source, crop_count), group in accuracies.groupby(["source", "patches"], sort=False):
        row = {"source": source, "patches": crop_count, "log loss": group["log_loss"].mean()}
        rows.append(row | _summarize_runs(group))
    return pd.DataFrame(rows)[["source", "patches", "mean", "log loss", *SETTING_COLUMNS, "runs"]]


def select_reported_ensembles(ensembles: pd.DataFrame) -> pd.DataFrame:
    """Return each source's ensemble of the better half of its runs, up to five, on 40 crops."""
    member_counts = ensembles["runs"].map(get_ensemble_size)
    return ensembles[(ensembles["patches"] == 40) & (ensembles["members"] == member_counts)]


def make_ensemble_table(ensembles: pd.DataFrame, accuracies: pd.DataFrame) -> pd.DataFrame:
    """Return each source's ensemble beside its mean and best single run."""
    selected = select_reported_ensembles(ensembles)
    single_runs = accuracies.query("patches == 40").groupby("source")["accuracy"]
    table = selected.assign(
        mean_run=selected["source"].map(single_runs.mean()),
        best_run=selected["source"].map(single_runs.max()),
        ensemble=selected["accuracy"],
    )
    return table[["source", "mean_run", "best_run", "ensemble", "members", "runs", "data", "test"]]


def _summarize_runs(runs: pd.DataFrame) -> dict[str, Any]:
    return runs.iloc[0][SETTING_COLUMNS].to_dict() | {
        "runs": len(runs),
        "mean": format_mean_with_ci(runs["accuracy"]),
        "best": runs["accuracy"].max(),
    }
