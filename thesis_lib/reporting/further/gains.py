"""Gains: differences in test accuracy between a variant and its control, for equal seeds."""

from typing import Any

import pandas as pd

from thesis_lib.experiments.further.robustness import TEST_DISTORTIONS
from thesis_lib.reporting.comparisons import select_reference

DISTORTION_COLUMNS = [name for name in TEST_DISTORTIONS if name != "clean"]


def pivot_by_seed(rows: pd.DataFrame, column: str = "accuracy") -> pd.DataFrame:
    """Return `column` with a row for each seed and a column for each variant, the control first."""
    return rows.pivot_table(column, "run", "variant", sort=False)


def compute_gains(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each seed, and a column for each variant but the control."""
    accuracies = pivot_by_seed(rows)
    return accuracies.iloc[:, 1:].sub(accuracies.iloc[:, 0], axis=0)


def compute_reference_gains(comparison: pd.DataFrame, **condition: Any) -> pd.DataFrame:
    return compute_gains(select_reference(comparison, **condition))


def collect_gains(
    preprocessing: pd.DataFrame,
    augmentation: pd.DataFrame,
    robustness: pd.DataFrame,
    pretraining: pd.DataFrame,
    supervision: pd.DataFrame,
    growth: pd.DataFrame,
    glimpses: pd.DataFrame,
) -> dict[str, pd.Series]:
    """Return each seed's reference gain, by label, for the comparisons of the conclusions."""
    cnn_rows = select_reference(robustness).query("variant != 'neocognitron'")
    distorted = cnn_rows.assign(accuracy=cnn_rows[DISTORTION_COLUMNS].mean(axis=1))
    label_count = select_reference(pretraining)["labels"].min()
    pretraining_gains = compute_reference_gains(pretraining, labels=label_count)
    supervision_gains = {}
    for layers, rows in select_reference(supervision).groupby("layers", sort=False):
        supervision_gains[layers] = compute_gains(rows)["deep supervision"]
    return {
        **_prefix_labels("Preprocessing", compute_reference_gains(preprocessing)),
        **_prefix_labels("Augmentation", compute_reference_gains(augmentation)),
        **_prefix_labels("Distorted digits", compute_gains(distorted)),
        **_prefix_labels(
            f"Pretraining, {label_count:,} labels",
            pretraining_gains[["belief network", "autoencoder"]],
        ),
        **_prefix_labels("Deep supervision", pd.DataFrame(supervision_gains)),
        "Growing the maps": compute_reference_gains(growth)["grown"],
        **_prefix_labels("Glimpses", compute_reference_gains(glimpses)),
    }


def _prefix_labels(prefix: str, gains: pd.DataFrame) -> dict[str, pd.Series]:
    return {f"{prefix}: {variant}": column for variant, column in gains.items()}
