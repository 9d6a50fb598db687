"""A trained network with its class names and preprocessing."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from thesis_lib.datasets.bit_depths import LevelRanges
from thesis_lib.datasets.image_files import is_image, list_entries
from thesis_lib.evaluation.metrics import compute_logits
from thesis_lib.inference.architectures import ARCHITECTURES
from thesis_lib.inference.preprocessing import PREPROCESSORS

BATCH_SIZE = 32


class Prediction(NamedTuple):
    """The most probable class of one file. After a failure, only `path` and `error` are set."""

    path: Path
    label: str | None = None
    probability: float | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Classifier:
    """A trained network, with what is needed to apply it to image files.

    Attributes:
        model: Maps float images N x C x H x W in [0, 1] to logits.
        architecture: A key of `ARCHITECTURES`, which determines the preprocessing.
        classes: The class names, indexed by label.
        training: How the network was trained, as JSON values.
        level_ranges: The black and white levels of training files with more than 8 bits.
    """

    model: nn.Module = field(repr=False)
    architecture: str
    classes: tuple[str, ...]
    training: dict[str, Any] = field(default_factory=dict)
    level_ranges: LevelRanges = field(default_factory=dict)

    @property
    def preprocessing(self) -> str:
        return ARCHITECTURES[self.architecture].preprocessing

    def read_image(self, path: str | Path) -> Tensor:
        """Preprocess a file as training did.

        Returns:
            Floats C x H x W in [0, 1]; for digits, ink is 1.

        Raises:
            ValueError: The file cannot be decoded, or the scan of a digit is blank.
        """
        return PREPROCESSORS[self.preprocessing](_expand_user(path), self.level_ranges) / 255

    def compute_probabilities(self, images: Tensor) -> Tensor:
        """Map preprocessed images N x C x H x W to N x classes probabilities."""
        return compute_logits(self.model, images).softmax(1)

    def predict_files(self, paths: str | Path | Iterable[str | Path]) -> Iterator[Prediction]:
        """Classify image files lazily, one batch at a time.

        Args:
            paths: Files and directories, or one of either. A directory is searched recursively
                in natural order, without hidden files and those that are not images.

        Yields:
            A `Prediction` for each image, in order. One with `error` set reports an unreadable
            file or directory, or a directory in `paths` that has no image.
        """
        items = _expand_paths([paths] if isinstance(paths, str | Path) else paths)
        for batch in batched(items, BATCH_SIZE):
            yield from self._predict_batch(list(batch))

    def _predict_batch(self, items: list[Prediction]) -> list[Prediction]:
        images_by_index = {}
        for index, item in enumerate(items):
            if item.error:
                continue
            try:
                images_by_index[index] = self.read_image(item.path)
            except (ValueError, OSError) as error:
                items[index] = Prediction(item.path, error=str(error))
        if images_by_index:
            probabilities = self.compute_probabilities(torch.stack([*images_by_index.values()]))
            for index, row in zip(images_by_index, probabilities, strict=True):
                label = self.classes[int(row.argmax())]
                items[index] = Prediction(items[index].path, label, float(row.max()))
        return items


def _expand_user(path: str | Path) -> Path:
    """`Path.expanduser` raises an error for a file name such as ~1.png."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _expand_paths(paths: Iterable[str | Path]) -> Iterator[Prediction]:
    """Yield a `Prediction` with no label for each file to read."""
    for name in paths:
        path = _expand_user(name)
        if not path.exists():
            yield Prediction(path, error=f"{path} does not exist, or is not accessible.")
        elif not path.is_dir():
            yield Prediction(path)
        else:
            items = _search_directory(path, ancestors=frozenset())
            yield next(items, Prediction(path, error=f"{path} contains no image."))
            yield from items


def _search_directory(directory: Path, ancestors: frozenset[Path]) -> Iterator[Prediction]:
    real_path = directory.resolve()
    if real_path in ancestors:  # a cycle of symbolic links
        return
    try:
        entries = list_entries(directory)
    except OSError as error:
        yield Prediction(directory, error=f"Cannot list {directory} ({error.strerror}).")
        return
    for path in entries:
        if path.is_dir():
            yield from _search_directory(path, ancestors | {real_path})
        elif is_image(path):
            yield Prediction(path)
