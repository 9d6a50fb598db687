"""The claims of the thesis's chapter 2 about clean scanned digits, for which it used ETL-1."""

from collections.abc import Iterator
from functools import partial

from thesis_lib.claims.definitions.common import (
    INTERPOLATING,
    MIN_STRUCTURE_RATIO,
    has_small_training_set,
    is_reduced_dbn,
    is_short_schedule,
    measure_dbn,
    measure_neocognitron,
)
from thesis_lib.claims.estimates import make_symmetric_estimate
from thesis_lib.claims.evidence import ReferenceRun, Result
from thesis_lib.claims.scoreboard import (
    Claim,
    claim_above_threshold,
    claim_duration,
    claim_equal_value,
    claim_gain,
    claim_reported_value,
)
from thesis_lib.evaluation import filter_statistics

# Each CNN's table, its parameter for the epochs, and its row in the table of speeds.
CNNS = {
    "A.1": ("cnn_dropout", "dropout_epochs", "CNN, dropout"),
    "A.2": ("cnn_batchnorm", "epochs", "CNN"),
}


def judge_claims() -> Iterator[Claim]:
    run = ReferenceRun("02_digits")
    yield from _judge_neocognitron(run)
    yield from _judge_cnns(run)
    yield from _judge_dbns(run)
    yield from _judge_ranking(run)


def measure_cnn(run: ReferenceRun, network: str) -> Result:
    table, parameter, _ = CNNS[network]
    is_reduced = is_short_schedule(run.get_parameters(table)[parameter], network)
    is_reduced |= has_small_training_set(run, table)
    return run.measure_accuracy(table, network, is_reduced=is_reduced)


def _measure_neocognitron(run: ReferenceRun, row_index: int, readout: str = "winner") -> Result:
    size = run("neocognitron")["train"].iloc[row_index]
    is_reduced = has_small_training_set(run, "neocognitron")
    return measure_neocognitron(run, "neocognitron", size, is_reduced, readout)


def _judge_neocognitron(run: ReferenceRun) -> Iterator[Claim]:
    prepared = run("prepared")
    result = run.describe_rows("prepared", prepared)
    result = result.with_exact_value(prepared["discarded"].item(), " discarded")
    text, reported = "Corrupt images in ETL-1.", make_symmetric_estimate(73)
    yield claim_equal_value("2.2.1", "table-digits-prepared", text, reported, result)

    by_size = run("neocognitron")
    largest = _measure_neocognitron(run, -1)
    label = "table-digits-neocognitron"
    claim = claim_reported_value("2.2.2", label, "The neocognitron's accuracy.", "97.16", largest)
    yield claim.add_improvement(INTERPOLATING, _measure_neocognitron(run, -1, "interpolating"))
    yield claim_duration("2.2.2", label, "8 hours", largest, by_size["seconds"].iloc[-1])
    gain = largest - _measure_neocognitron(run, 0)
    claim = claim_gain("2.2.2", label, "12,000 patterns beat 3,000.", 1.99, gain)
    yield claim.mark_inconclusive_if(len(by_size) == 1, "one size only")
    ratio = by_size["US3"].iloc[-1] / run("mnist_whole")["US3"].iloc[-1]
    text = "The neocognitron's third stage grows more planes than on MNIST."
    result = largest.with_exact_value(ratio, " times")
    yield claim_gain("2.2.2", "figure-digits-growth", text, None, result)


def _judge_cnns(run: ReferenceRun) -> Iterator[Claim]:
    label = "table-digits-cnn"
    a1, a2 = measure_cnn(run, "A.1"), measure_cnn(run, "A.2")
    text = "The accuracy of the CNN with dropout, A.1."
    yield claim_reported_value("2.2.3", label, text, "99.74", a1)
    yield claim_duration("2.2.3", label, "21 minutes", a1, run("cnn_dropout")["seconds"].item())
    text = "The accuracy of A.2, with batch normalisation."
    yield claim_reported_value("2.2.3", label, text, "99.83", a2)
    yield claim_duration("2.2.3", label, "12 minutes", a2, run("cnn_batchnorm")["seconds"].item())

    # The epochs to an accuracy that both reach, each at its seconds per epoch on one machine.
    curves = {name: run(f"{table}_epochs").set_index("epoch") for name, (table, *_) in CNNS.items()}
    target_accuracy = min(curve["score"].max() for curve in curves.values())
    seconds = {}
    for name, (_, parameter, model) in CNNS.items():
        schedule_seconds = run("speeds", model=model)["training_seconds"].item()
        epochs = (curves[name]["score"] >= target_accuracy).idxmax()
        seconds[name] = epochs * schedule_seconds / run.get_parameters("speeds")[parameter]
    result = a2.combine_with(a1).with_timing_ratio(seconds["A.1"] / seconds["A.2"])
    text = "A.2 reaches a given accuracy faster than A.1."
    yield claim_gain("2.2.3", "figure-digits-learning", text, 21 / 12, result)
    yield claim_gain("2.2.3", label, "A.2 ends slightly more accurate.", 0.09, a2 - a1)

    arrays, result = run.read_arrays("cnn_maps", lambda p: is_short_schedule(p["epochs"], "A.2"))
    statistic = filter_statistics.compute_orientation_coherence
    result = result.with_ratio_to_random(statistic, arrays["filters"])
    text = "First layers find edges: orientation coherence of A.2's filters, against random."
    label = "figure-digits-maps"
    yield claim_above_threshold("2.2.3", label, text, None, result, MIN_STRUCTURE_RATIO)


def _judge_dbns(run: ReferenceRun) -> Iterator[Claim]:
    label = "table-digits-pretraining"
    full, reduced = measure_dbn(run, "full"), measure_dbn(run, "reduced")
    text = "The accuracy of the DBN with 1000, 1000 and 2000 units."
    yield claim_reported_value("2.2.4", label, text, "94.2", full)
    seconds = run("dbn_trials", trial="full")["seconds"].item()
    yield claim_duration("2.2.4", "table-digits-dbn", "29.4 minutes", full, seconds)
    text = "Layers of 1000, 1000 and 2000 beat two of 500."
    yield claim_gain("2.2.4", label, text, 5.1, full - measure_dbn(run, "full, small"))
    text = "Pretraining helps the DBN on scanned digits."
    claim = claim_gain("2.2.4", label, text, 3.6, full - measure_dbn(run, "full, none"))
    yield claim.mark_primary()
    text = "A DBN with 3 × 1000 units on 28 × 28 digits scores below the best one at full size."
    yield claim_gain("2.2.4", label, text, 1.1, full - reduced)
    text = "The number of pixels defeats the DBN, so the same layers do better with fewer."
    yield claim_gain("2.2.4, 2.2.6", label, text, None, reduced - measure_dbn(run, "full, even"))

    dbn_arrays, dbn = run.read_arrays("dbn_weights", is_reduced_dbn)
    arrays, autoencoder = run.read_arrays("autoencoder", lambda _parameters: False)
    statistic = partial(filter_statistics.compute_nearest_similarity, others=dbn_arrays["best"])
    result = autoencoder.combine_with(dbn)
    result = result.with_ratio_to_random(statistic, arrays["weights"], keep_spectrum=True)
    text = "An autoencoder learns weights like the DBN's: similarity, against random phases."
    label = "figure-digits-autoencoder"
    yield claim_above_threshold("2.2.4", label, text, None, result, MIN_STRUCTURE_RATIO)


def _judge_ranking(run: ReferenceRun) -> Iterator[Claim]:
    label = "table-digits-summary"
    cnn, dbn = measure_cnn(run, "A.2"), measure_dbn(run, "full")
    winner = _measure_neocognitron(run, -1)
    interpolating = _measure_neocognitron(run, -1, "interpolating")
    claim = claim_gain("2.2.6", label, "The CNN beats the neocognitron.", 2.6, cnn - winner)
    yield claim.mark_primary().add_improvement(INTERPOLATING, cnn - interpolating)
    claim = claim_gain("2.2.6", label, "The neocognitron beats the DBN.", 3.0, winner - dbn)
    yield claim.mark_primary().add_improvement(INTERPOLATING, interpolating - dbn)

    seconds = run("speeds").set_index("model")["training_seconds"]
    ratio = seconds[["neocognitron", "DBN"]].min() / seconds[["CNN", "CNN, plain"]].min()
    result = run.describe_rows("speeds", run("speeds", model="CNN")).with_timing_ratio(ratio)
    text = "The CNN trains faster than both rivals."
    yield claim_gain("2.2.6", "table-digits-speeds", text, 29.4 / 12, result)
