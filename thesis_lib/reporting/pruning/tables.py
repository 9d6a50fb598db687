"""The tables of chapter 4."""

from dataclasses import replace
from typing import Any

import pandas as pd
from torch import nn

from thesis_lib import models, results
from thesis_lib.evaluation.statistics import format_mean_with_ci, run_f_test, run_paired_t_test
from thesis_lib.experiments.definition import ExperimentResult
from thesis_lib.models.layers import RgbToYuv, Standardize, scale_dropout
from thesis_lib.pruning.forms import Plan, apply_plan, get_shape
from thesis_lib.reporting.architecture import describe_layers
from thesis_lib.reporting.comparisons import join_comparisons

FORMATS = {
    "macs": ".1f",
    "parameters": ".1f",
    "answers_changed": ".1f",
    "images_per_second": ",.0f",
    "seconds": ".1f",
    "p": ".2g",
    "p of t": ".2g",
    "p of F": ".2g",
}
# By the thesis's table: its data set, and our stage for each of its columns.
REPORTED_STAGES = {
    "B08": ("ETL-1", {"pruned_10": "A tuned", "retrained_from_scratch": "from scratch"}),
    "B09": ("CIFAR-10", {"pruned_10": "A-90 tuned", "pruned_15": "A-85 tuned"}),
    "B10": ("ImageNet-20", {"pruned_1": "A-99 tuned"}),
}


def read_reported_stages(table_name: str) -> pd.DataFrame:
    """Return the thesis's table "B08", "B09" or "B10" with a row for each stage and run."""
    data_name, stages = REPORTED_STAGES[table_name]
    table = results.read_reported(table_name).rename(columns=stages)
    rows = table.melt("run", var_name="network", value_name="accuracy").dropna()
    return rows.assign(data=data_name)


def read_reported_speeds() -> pd.DataFrame:
    methods = {"method_a": "A", "method_b": "B matched"}
    table = results.read_reported("4.1").rename(columns=methods)
    rows = table.melt("hardware", var_name="method", value_name="images_per_second")
    return rows.sort_values("hardware", kind="stable")


def recompute_reported_statistics() -> pd.DataFrame:
    """Return each statistic as the thesis prints it, and as its own accuracies give it."""
    b8, b9, b10 = (results.read_reported(name) for name in REPORTED_STAGES)
    pruned, scratch = b8["pruned_10"], b8["retrained_from_scratch"]
    summarize = format_mean_with_ci
    rows = [
        ("B.8, unpruned", "99.61 ± 0.05", summarize(b8["unpruned"])),
        ("B.8, pruned", "99.62 ± 0.05", summarize(pruned)),
        ("B.8, change", "0.01 ± 0.06", summarize(pruned - b8["unpruned"])),
        ("B.8, from scratch", "99.20 ± 0.10", summarize(scratch)),
        (
            "B.8, t and p",
            "7.29, 4.9e-08",
            "{:.2f}, {:.1e}".format(*run_paired_t_test(pruned, scratch)),
        ),
        ("B.8, deviations", "0.14, 0.27", f"{pruned.std():.2f}, {scratch.std():.2f}"),
        ("B.8, F and p", "0.28, 1e-03", "{:.2f}, {:.0e}".format(*run_f_test(pruned, scratch))),
        ("B.9, unpruned", "91.02 ± 0.20", summarize(b9["unpruned"])),
        ("B.9, 10% pruned", "91.10 ± 0.19", summarize(b9["pruned_10"])),
        ("B.9, change at 10%", "0.08 ± 0.05", summarize(b9["pruned_10"] - b9["unpruned"])),
        ("B.9, 15% pruned", "90.97 ± 0.21", summarize(b9["pruned_15"])),
        ("B.9, change at 15%", "-0.05 ± 0.07", summarize(b9["pruned_15"] - b9["unpruned"])),
        ("B.10, change", "-0.63 ± 0.37", summarize(b10["pruned_1"] - b10["unpruned"])),
    ]
    return pd.DataFrame(rows, columns=["quantity", "in the thesis", "recomputed"])


def tabulate_ranks(comparison: pd.DataFrame) -> pd.DataFrame:
    return comparison.drop(columns=["data", "train", "test", "schedule", "runs"])


def tabulate_runs(*comparisons: pd.DataFrame) -> pd.DataFrame:
    """Return accuracies with a row for each source and run, and a column for each stage."""
    keys = ["source", "run"]
    rows = pd.concat(comparisons).drop_duplicates([*keys, "network"])
    return rows.pivot_table("accuracy", keys, "network", sort=False).reset_index()


def summarize_stages(*comparisons: pd.DataFrame) -> pd.DataFrame:
    """Return means over the runs, by source and stage.

    Each change is from the unpruned network of the same run in the same comparison. Only the first
    comparison's unpruned network gets a row.
    """
    rows = []
    for comparison in comparisons:
        for source, source_rows in comparison.groupby("source", sort=False):
            unpruned = source_rows.query("network == 'unpruned'").set_index("run")["accuracy"]
            for stage, stage_rows in source_rows.groupby("network", sort=False):
                summary = _summarize_stage(stage_rows)
                if stage != "unpruned":
                    summary |= _summarize_change(stage_rows, unpruned)
                rows.append({"source": source, "network": stage, **summary})
    return join_comparisons([pd.DataFrame(rows).drop_duplicates(["source", "network"])])


def _summarize_stage(rows: pd.DataFrame) -> dict[str, Any]:
    accuracy = format_mean_with_ci(rows["accuracy"])
    return {"runs": len(rows), "macs": rows["macs"].mean(), "accuracy": accuracy}


def _summarize_change(rows: pd.DataFrame, unpruned_by_run: pd.Series) -> dict[str, Any]:
    after = rows["accuracy"].to_numpy()
    before = unpruned_by_run[rows["run"]].to_numpy()
    return {
        "change": format_mean_with_ci(after - before),
        "p": run_paired_t_test(after, before).p_value,
        "answers_changed": rows["answers_changed"].mean(),
    }


def compare_with_scratch(comparison: pd.DataFrame) -> pd.DataFrame:
    """Test the fine-tuned networks against those trained from scratch, for each source."""
    rows = []
    for source, runs in tabulate_runs(comparison).groupby("source", sort=False):
        tuned, scratch = runs["A tuned"], runs["from scratch"]
        t_test = run_paired_t_test(tuned, scratch)
        f_test = run_f_test(tuned, scratch)
        rows.append(
            {
                "source": source,
                "runs": len(runs),
                "gain": format_mean_with_ci(tuned - scratch),
                "t": t_test.statistic,
                "p of t": t_test.p_value,
                "SD tuned": tuned.std(),
                "SD scratch": scratch.std(),
                "F": f_test.statistic,
                "p of F": f_test.p_value,
            }
        )
    return pd.DataFrame(rows)


def describe_pruned_digit_cnn(result: ExperimentResult) -> pd.DataFrame:
    """Return the layers of the first replicate of A.2 after Method A."""
    model = models.digits_batchnorm(int(result.arrays["class_count"]))
    return _describe_pruned_layers(model, result)


def describe_pruned_nin(result: ExperimentResult) -> pd.DataFrame:
    """Return the layers of the first replicate of A.5 after A-90, as it was fine-tuned."""
    network = models.cifar_nin(int(result.arrays["class_count"]))
    network = scale_dropout(network, float(result.arrays["dropout_factor"]))
    model = nn.Sequential(RgbToYuv(), Standardize(0.0, 1.0)) + network
    return _describe_pruned_layers(model, result)


def _describe_pruned_layers(model: Any, result: ExperimentResult) -> pd.DataFrame:
    """Apply the recorded ranks to an untrained `model`. The table does not depend on weights."""
    names, ranks = result.arrays["layer_names"].tolist(), result.arrays["ranks"].tolist()
    shapes = {}
    for name, rank in zip(names, ranks, strict=True):
        shapes[name] = replace(get_shape(model.get_submodule(name)), form="inputs", rank=rank)
    pruned: Any = apply_plan(model, Plan(shapes))
    return describe_layers(pruned, result.arrays["input_shape"].tolist())


def tabulate_speeds(comparison: pd.DataFrame) -> pd.DataFrame:
    """Add each method's speed-up over the unpruned network on the same hardware."""
    throughputs = comparison.groupby(["source", "hardware"])["images_per_second"]
    speedups = comparison["images_per_second"] / throughputs.transform("first")
    table = comparison.assign(**{"speed-up": speedups})
    columns = ["source", "hardware", "method", "speed-up", "images_per_second", "batch_size"]
    return table[[*columns, "macs", "accuracy"]]


def tabulate_ablation(comparison: pd.DataFrame) -> pd.DataFrame:
    return comparison[["source", "network", "step", "accuracy", "answers_changed", "error"]]


def tabulate_budgets(comparison: pd.DataFrame) -> pd.DataFrame:
    """Return each network's rows in descending order of budget."""
    group_indices = comparison.groupby(["source", "network"], sort=False).ngroup()
    table = comparison.assign(group=group_indices)
    table = table.sort_values(["group", "budget"], ascending=[True, False])
    columns = ["source", "network", "stage", "macs", "accuracy", "answers_changed", "parameters"]
    return table[columns]


def tabulate_time_budget(comparison: pd.DataFrame) -> pd.DataFrame:
    table = comparison.rename(columns={"accuracy": "pruned", "wanted": "target"})
    speedup_columns = ["target", "total", "layout", "folding", "pruning"]
    accuracy_columns = ["unpruned", "pruned", "fine-tuned"]
    return table[["source", "batch_size", *speedup_columns, "macs", *accuracy_columns]]


def make_time_budget_formats(table: pd.DataFrame) -> dict[str, str]:
    """Give speed-ups and accuracies two decimals, even where all of them are integers."""
    return dict.fromkeys(table.columns.drop(["source", "batch_size"]), ".2f") | FORMATS


def tabulate_cpu_benchmark(benchmark: pd.DataFrame) -> pd.DataFrame:
    return benchmark.assign(macs=100 * benchmark["macs"]).rename(columns={"speedup": "speed-up"})


def select_half_macs(peers: pd.DataFrame) -> pd.DataFrame:
    """Return, for each network and method, the row nearest to half the multiply-adds."""
    distances = (peers["macs"] - 0.5).abs()
    return peers.loc[distances.groupby([peers["network"], peers["method"]], sort=False).idxmin()]


def tabulate_peers(peers: pd.DataFrame) -> pd.DataFrame:
    columns = ["network", "method", "macs", "accuracy", "speedup", "seconds", "setting"]
    rows = select_half_macs(peers)[columns]
    rows = rows.assign(network=rows["network"].str.removeprefix("ResNet-"), macs=100 * rows["macs"])
    return rows.rename(columns={"network": "ResNet", "speedup": "speed-up"})
