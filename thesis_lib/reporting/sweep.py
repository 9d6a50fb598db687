"""One table and one plot from the records of a hyperparameter sweep."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from thesis_lib.reporting import style
from thesis_lib.results import Record

LINE_STYLES = ("-", "--", ":")
MAX_VARIANT_COUNT = 16  # in a legend of the figure's height
LOG_AXIS_RATIO = 20  # of the largest value to the smallest


def make_sweep_table(name: str, runs: Sequence[tuple[Any, Record]]) -> pd.DataFrame:
    """Return the rows of each (value of the parameter `name`, record), after that value and seed.

    Of a record's tables it takes the shortest with accuracies, or else the shortest.
    """
    tables = runs[0][1].tables
    table_name = min(tables, key=lambda key: ("accuracy" not in tables[key], len(tables[key])))
    parts = []
    for value, record in runs:
        rows = record.tables[table_name].drop(columns=["seed", "runs"], errors="ignore")
        if name in rows:  # such as the epochs to a target error, in a sweep of `epochs`
            rows = rows.rename(columns={name: f"{name} (result)"})
        keys = {name: str(value) if isinstance(value, list | tuple) else value}
        keys["seed"] = record.provenance["seed"]
        parts.append(rows.assign(**keys)[[*keys, *rows]])
    return pd.concat(parts, ignore_index=True)


def plot_sweep(table: pd.DataFrame, title: str) -> Figure:
    """Plot the mean over seeds against the first column, with a dot for each seed.

    The measure is the accuracy, or else the last column of floats, or else of integers. Each
    variant is a line. More than `MAX_VARIANT_COUNT` are all gray, with no legend.
    """
    name, measure = table.columns[0], _select_measure(table)
    is_numeric = table[name].dtype.kind in "iuf"
    x = table[name] if is_numeric else table[name].astype(str)
    style.use_style()
    figure = Figure(figsize=(style.WIDTH, 3.6))
    axes = figure.subplots()
    variants = table[measure].groupby(_label_variants(table, measure), sort=False)
    is_crowded = variants.ngroups > MAX_VARIANT_COUNT
    for index, (label, values) in enumerate(variants):
        line_index, color_index = divmod(0 if is_crowded else index, len(style.COLORS))
        options: dict[str, Any] = {"color": style.GRAY if is_crowded else style.COLORS[color_index]}
        options["marker"] = style.MARKERS[color_index]
        means = values.groupby(x, sort=is_numeric).mean()
        axes.plot(means.index, means.to_numpy(), LINE_STYLES[line_index], label=label, **options)
        axes.plot(x[values.index], values, linestyle="", alpha=0.3, **options)
    if is_crowded:
        title += f": a line for each of {variants.ngroups:,} variants"
    if is_numeric and 0 < LOG_AXIS_RATIO * x.min() <= x.max():
        axes.set_xscale("log")
    axes.set(title=title, xlabel=name, ylabel="accuracy (%)" if measure == "accuracy" else measure)
    axes.grid(True)
    texts = [] if is_numeric else axes.get_xticklabels()
    if variants.ngroups > 1 and not is_crowded:
        texts += figure.legend(loc="outside right upper").get_texts()
    for text in texts:
        text.set_parse_math(False)
    return figure


def _select_measure(table: pd.DataFrame) -> str:
    if "accuracy" in table:
        return "accuracy"
    numbers = table.iloc[:, 1:].select_dtypes("number")  # without the swept parameter
    return [*numbers, *numbers.select_dtypes("float")][-1]


def _label_variants(table: pd.DataFrame, measure: str) -> pd.Series:
    """Label each row by the leading columns that tell the rows of one record apart."""
    keys = list(dict.fromkeys([table.columns[0], "seed"]))
    label_columns: list[str] = []
    for column in table.columns.drop([*keys, measure]):
        key_count = len(table[[*keys, *label_columns]].drop_duplicates())
        if len(table[[*keys, *label_columns, column]].drop_duplicates()) > key_count:
            label_columns.append(column)
    labels = [", ".join(map(str, row)) for row in table[label_columns].to_numpy()]
    return pd.Series(labels, table.index)
