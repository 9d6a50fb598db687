"""Low-rank and channel pruning of PyTorch models. Independent of the rest of thesis_lib."""

from thesis_lib.pruning.api import compute_spectra, prune
from thesis_lib.pruning.error_limit import MaxErrorExceeded
from thesis_lib.pruning.recovery import recover
from thesis_lib.pruning.refit import PruningOptions
from thesis_lib.pruning.result import Pruned, count_macs, count_parameters
from thesis_lib.pruning.saving import load
from thesis_lib.pruning.sweeps import Sweep, sweep_budgets
from thesis_lib.pruning.timing import measure_latencies

__all__ = [
    "MaxErrorExceeded",
    "Pruned",
    "PruningOptions",
    "Sweep",
    "compute_spectra",
    "count_macs",
    "count_parameters",
    "load",
    "measure_latencies",
    "prune",
    "recover",
    "sweep_budgets",
]
