"""Top-1 accuracy on labelled validation data."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from thesis_lib.pruning.batches import FORWARD_ERRORS, Batch, BatchReader, validate_batch
from thesis_lib.pruning.calibration import show_progress
from thesis_lib.pruning.outputs import compute_outputs

BATCH_SIZE = 32


class ValidationData:
    """A DataLoader or other iterable of labelled batches, or one such batch with all the data."""

    def __init__(self, data: Any, model: nn.Module) -> None:
        self.reader = BatchReader(model)
        self.reference = next(model.parameters())
        is_labelled_tuple = isinstance(data, list | tuple) and data and _is_labels(data[-1])
        if is_labelled_tuple or isinstance(data, Tensor | Mapping):
            data = [data]
        self.batches = list(data) if isinstance(data, Iterator) else data  # it is read repeatedly
        self.original_accuracy, class_count = self._evaluate_model(model)
        if self.original_accuracy < min(200 / class_count, 50) or self.original_accuracy < 1:
            raise ValueError(
                f"The unpruned model has {self.original_accuracy:.1f}% on validation_data, which "
                f"is near chance for {class_count} classes. Check that the labels are the model's "
                "class indices: ImageFolder sorts directory names as text, so 10 precedes 2."
            )

    def measure_accuracy(self, model: nn.Module) -> float:
        """In percent. For a segmentation model, it is the percentage of labelled pixels."""
        return self._evaluate_model(model)[0]

    def measure_drop(self, model: nn.Module) -> float:
        """The percentage points that `model` loses against the unpruned model."""
        return self.original_accuracy - self.measure_accuracy(model)

    def _evaluate_model(self, model: nn.Module) -> tuple[float, int]:
        correct_count = total_count = class_count = 0
        with torch.random.fork_rng([]):
            # A DataLoader that shuffles, drops or augments images gives each model the same ones.
            torch.default_generator.manual_seed(0)
            for batch, labels in show_progress(self._iterate_batches(), "Measuring accuracy"):
                scores = _compute_scores(model, batch.to(self.reference), labels)
                class_count = scores.shape[1]
                is_valid = (labels >= 0) & (labels < class_count)
                if labels.ndim == 1 and not is_valid.all():  # a pixel may be unlabelled, as 255 is
                    raise ValueError(
                        f"validation_data has the label {int(labels[~is_valid][0])}, but the "
                        f"model's class indices are 0 to {class_count - 1}."
                    )
                correct_count += int((scores.argmax(1).cpu() == labels).sum())
                total_count += int(is_valid.sum())
        if not total_count:
            raise ValueError("validation_data is empty.")
        return 100 * correct_count / total_count, class_count

    def _iterate_batches(self) -> Iterator[tuple[Batch, Tensor]]:
        for batch, labels in map(self.reader.unpack_batch, self.batches):
            if not _is_labels(labels):
                raise ValueError(
                    "validation_data must have integer class indices: pass (images, labels), or "
                    "a DataLoader of such pairs. For unlabelled images, use validation_images."
                )
            labels = torch.as_tensor(labels).to("cpu", torch.int64)
            if not labels.ndim:
                raise ValueError("validation_data yields single images. Wrap it in a DataLoader.")
            if len(labels) != len(batch):
                raise ValueError(f"validation_data has {len(batch)} images, {len(labels)} labels.")
            for part in validate_batch(batch).split_evenly(BATCH_SIZE) if len(batch) else ():
                yield part, labels[: len(part)]
                labels = labels[len(part) :]


def _compute_scores(model: nn.Module, batch: Batch, labels: Tensor) -> Tensor:
    """The model's first float output, which must have a row of class scores for each label."""
    try:
        outputs = compute_outputs(model, batch, ())
    except FORWARD_ERRORS as error:
        raise ValueError(
            f"The model fails on validation_data of shape {batch.describe_shapes()}. Preprocess "
            f"it like images. Cause: {error!r}"
        ) from error
    shape = tuple(outputs[0].shape) if outputs else ()
    if len(shape) < 2 or shape[1] < 2 or labels.shape != shape[:1] + shape[2:]:
        raise ValueError(
            f"validation_data has labels of shape {tuple(labels.shape)}, but the model's first "
            f"float output is {shape or 'missing'}. It must hold scores for two or more classes "
            "on axis 1."
        )
    return outputs[0]


def _is_labels(values: Any) -> bool:
    """Whether `values` is a tensor, array or list of integers."""
    try:
        return not torch.as_tensor(values).is_floating_point()
    except (TypeError, ValueError, RuntimeError):
        return False
