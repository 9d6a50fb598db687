"""Training and pruning through the run cache."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from thesis_lib import pruning
from thesis_lib.datasets import Dataset, Split
from thesis_lib.evaluation.metrics import compute_accuracy, get_model_device
from thesis_lib.models import DBN, Neocognitron
from thesis_lib.pruning.forms import Plan, Shape, apply_plan
from thesis_lib.pruning.result import make_report_table
from thesis_lib.runs.cache import stored
from thesis_lib.training import Recipe, train
from thesis_lib.utils.devices import Device, describe_device, fork_seeded_rng, get_synchronized_time


@dataclass(frozen=True)
class Run:
    """A trained model and its history, with one row for each epoch."""

    model: nn.Module
    history: pd.DataFrame
    accuracy: float  # on the test split, in percent; NaN if the recipe's score is not accuracy

    @property
    def seconds(self) -> float:
        return float(self.history["seconds"].sum())


def trained(
    make: Callable[[], nn.Module], data: Dataset, recipe: Recipe, *, seed: int, device: Device
) -> Run:
    """Train a model once, and load it from `THESIS_CACHE` on later calls.

    Args:
        make: Builds the model. To fine-tune one, pass `lambda: model`: it is copied, not changed.
        data: `data.train` trains it, `data.validation` selects the epoch, `data.test` scores it.
        recipe: The optimizer, schedule, augmentation and number of epochs.
        seed: Seeds the initial weights, the batch order and the augmentation.
        device: Where to train, such as "cpu" or "cuda".

    Returns:
        The `.model` on `device` in evaluation mode, its `.history`, its test `.accuracy` in
        percent, and the training time in `.seconds`.

    Raises:
        TypeError: The model or the recipe holds a value that cannot be keyed; see `stored`.
        FloatingPointError: The loss or the validation score is not finite.
    """
    with fork_seeded_rng(seed):
        model = copy.deepcopy(make()).eval().cpu()
    result = stored(_train_and_test, model, data, recipe, seed, torch.device(device))
    model.load_state_dict(result["weights"])
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return Run(model, pd.DataFrame(result["history"]), result["accuracy"])


def _train_and_test(
    model: nn.Module, data: Dataset, recipe: Recipe, seed: int, device: Device, checkpoint: Path
) -> dict[str, Any]:
    history = train(model, data, recipe, seed=seed, device=device, checkpoint=checkpoint)
    is_classifier = recipe.score is compute_accuracy
    accuracy = compute_accuracy(model, data.test) if is_classifier else float("nan")
    return {"weights": model.state_dict(), "history": history, "accuracy": accuracy}


def fit_neocognitron(
    patterns: Split, *, device: Device, **hyperparameters: Any
) -> tuple[Neocognitron, float]:
    """Return `Neocognitron(**hyperparameters)` fitted to `patterns`, and the seconds it took."""
    state, seconds = stored(_fit_neocognitron, patterns, torch.device(device), hyperparameters)
    return Neocognitron.from_dict(state).to(device), seconds


def fit_timed_neocognitron(
    patterns: Split, device: Device, **hyperparameters: Any
) -> tuple[Neocognitron, float]:
    """`fit_neocognitron` without the cache, whose seconds may be from a busy machine."""
    device = torch.device(device)
    start_time = get_synchronized_time(device)
    network = Neocognitron(**hyperparameters).to(device)
    network.fit(patterns.to(device).images, patterns.labels)
    return network, get_synchronized_time(device) - start_time


def _fit_neocognitron(
    patterns: Split, device: torch.device, hyperparameters: dict[str, Any]
) -> Any:
    network, seconds = fit_timed_neocognitron(patterns, device, **hyperparameters)
    return network.to_dict(), seconds


def pretrain_dbn(
    examples: Split, hidden_sizes: Sequence[int], *, seed: int, device: Device, **options: Any
) -> tuple[DBN, float]:
    """Return a DBN pretrained on `examples`, and the seconds it took. `options` go to `DBN.fit`."""
    with fork_seeded_rng(seed):
        dbn = DBN(examples.pixels[0].numel(), hidden_sizes)
    options |= {"seed": seed}
    weights, seconds = stored(_fit_dbn, dbn, examples, torch.device(device), options)
    dbn.load_state_dict(weights)
    return dbn.to(device), seconds


def _fit_dbn(
    dbn: DBN, examples: Split, device: torch.device, options: dict[str, Any], checkpoint: Path
) -> Any:
    start_time = get_synchronized_time(device)
    dbn.to(device).fit(examples.to(device).images, checkpoint=checkpoint, **options)
    return dbn.state_dict(), get_synchronized_time(device) - start_time


def prune_model(model: nn.Module, images: Tensor, **options: Any) -> pruning.Pruned:
    """`pruning.prune(model, images, **options)`, computed once for each device."""
    device = get_model_device(model)
    hardware = describe_device(device) if options.get("speedup") else str(device)
    fields, weights = stored(_prune_model, model, images, options, hardware)
    shapes = {name: Shape(**shape) for name, shape in fields["plan"]["shapes"].items()}
    plan = Plan(**fields["plan"] | {"shapes": shapes})
    pruned_model = apply_plan(model, plan)
    pruned_model.load_state_dict(weights)
    report = make_report_table(fields["report"])
    return pruning.Pruned(**fields | {"model": pruned_model, "report": report, "plan": plan})


def _prune_model(model: nn.Module, images: Tensor, options: dict[str, Any], _hardware: str) -> Any:
    result = pruning.prune(model, images, **options)
    fields = {"model": None, "report": result.report.to_dict("list"), "plan": asdict(result.plan)}
    return vars(result) | fields | {"_images": None}, result.model.state_dict()
