"""`thesis run --sweep`, and its table and plot."""

import pandas as pd
import pytest
from PIL import Image

from thesis_lib import cli, results
from thesis_lib.cli.sweep import select_sweep_jobs
from thesis_lib.reporting.sweep import make_sweep_table, plot_sweep
from thesis_lib.results import Record

COMMAND = "run baselines.batches --out out -p width 0.01 -p study_epochs 1 -p replicates 2"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_sweep_has_the_rows_of_separate_runs_and_computes_only_new_values(tmp_path, capsys):
    cli.main(f"{COMMAND} -p rate 0.3".split())
    single_run = results.read_table(tmp_path / "out/05_baselines", "batches")
    capsys.readouterr()
    cli.main(f"{COMMAND} --sweep rate 0.01 0.3 3e-1".split())
    assert capsys.readouterr().err.count(": running") == 2

    table = results.read_table(tmp_path / "out/05_baselines/sweeps", "batches-rate")
    assert table["rate"].tolist() == [0.01] * 8 + [0.3] * 8
    accuracies = table.set_index(["rate", "batch", "seed"])["accuracy"]
    expected = single_run.set_index(["batch", "seed"])["accuracy"]
    assert accuracies[0.3].to_dict() == expected.to_dict() != accuracies[0.01].to_dict()
    assert results.read_table(tmp_path / "out/05_baselines", "batches").equals(single_run)
    assert Image.open(tmp_path / "out/05_baselines/sweeps/batches-rate.png").width > 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("5 --sweep rate 0.1 0.2", "needs one experiment"),
        ("baselines.batches --sweep rate 0.1", "two or more values"),
        ("baselines.batches --sweep epochs 1 2", "cannot sweep 'epochs'. It reads: mnist, width"),
        ("baselines.batches -p 5.rate 0.3 --sweep rate 0.1 0.2", "Both -p and --sweep set rate"),
        ("baselines.batches --sweep rate 0.1 fast", "rate cannot be 'fast'"),
    ],
)
def test_a_bad_sweep_fails_before_anything_runs(arguments, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        cli.main(["run", *arguments.split()])
    assert not (tmp_path / "_build").exists()


def test_a_sweep_omits_the_experiment_that_model_adds():
    command = "run digits.robustness -p model networks:make_cnn --sweep plain_epochs 1 2"
    jobs = select_sweep_jobs(cli._make_parser().parse_args(command.split()))
    actual = [(job.experiment.name, job.config.plain_epochs) for job in jobs]
    assert actual == [("digits.robustness", 1), ("digits.robustness", 2)]


def test_a_table_of_integers_plots_its_last_column():
    table = pd.DataFrame({"rate": [0.1, 0.2], "seed": 0, "maps": 64, "rank": [5, 7]})
    (axes,) = plot_sweep(table, "title").axes
    assert (axes.get_ylabel(), list(axes.lines[0].get_ydata())) == ("rank", [5, 7])


@pytest.mark.parametrize(("variant_count", "legend_count"), [(16, 1), (72, 0)])
def test_a_legend_is_drawn_only_if_it_fits(variant_count, legend_count):
    rows = pd.DataFrame({"seed": 0, "amount": range(variant_count), "accuracy": 50.0})
    table = pd.DataFrame({"epochs": [1, 2]}).merge(rows, how="cross")
    figure = plot_sweep(table, "title")
    figure.draw_without_rendering()
    assert len(figure.legends) == legend_count
    assert len(figure.axes[0].lines[::2]) == variant_count
    assert all(legend.get_window_extent().y0 >= 0 for legend in figure.legends)


def make_record(seed, accuracies):
    rows = {"data": "d", "model": ["$a", "b"], "accuracy": accuracies, "seconds": [1.0, 2.0]}
    tables = {"history": pd.DataFrame({"loss": [1.0]}), "models": pd.DataFrame(rows)}
    return Record(tables, provenance={"seed": seed})


@pytest.mark.parametrize(
    ("values", "scale"), [((1, 100), "log"), ((0, 2), "linear"), (([1, 2], [3]), "linear")]
)
def test_each_variant_has_a_line_of_means_over_the_seeds(values, scale):
    runs = []
    for index, value in enumerate(values):
        runs += [(value, make_record(seed, [10.0 * index + seed, 50.0])) for seed in (0, 1)]
    figure = plot_sweep(make_sweep_table("width", runs), "title")
    (axes,) = figure.axes
    lines = {line.get_label(): list(line.get_ydata()) for line in axes.lines[::2]}
    assert lines == {"$a": [0.5, 10.5], "b": [50, 50]}
    assert axes.get_xscale() == scale
