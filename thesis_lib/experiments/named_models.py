"""A pretrained network and its preprocessing, from a timm or torchvision name or a function."""

import difflib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torchvision
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import Dataset

from thesis_lib.datasets.photo_directories import read_photo
from thesis_lib.experiments.user_model import import_factory

TORCHVISION_PREFIX = "torchvision/"
IMAGENET_TRANSFORM = torchvision.models.ResNet18_Weights.IMAGENET1K_V1.transforms


class NamedModel(NamedTuple):
    model: nn.Module
    transform: Callable[[Image.Image], Tensor]
    description: str  # of the weights and the preprocessing


class ImageFiles(Dataset):
    """Unlabelled images, each decoded when it is read."""

    def __init__(self, paths: list[Path], transform: Callable[[Image.Image], Tensor]) -> None:
        self.paths = paths
        self.transform = transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Tensor:
        return self.transform(read_photo(self.paths[index]))


def stack_images(images: list[Tensor]) -> Tensor:
    """A DataLoader's `collate_fn`, which names the faults of a transform."""
    if not all(isinstance(image, Tensor) and image.is_floating_point() for image in images):
        raise ValueError("The model's transform must return a float tensor. Add ToTensor to it.")
    if len(shapes := sorted({tuple(image.shape) for image in images})) > 1:
        raise ValueError(
            f"The model's transform returns mixed shapes, {shapes[0]} and {shapes[-1]}. Resize "
            "the images to one size, or name a function that returns a transform with a crop."
        )
    return torch.stack(images)


def load_named_model(name: str) -> NamedModel:
    """`name` is `package.module:function`, `torchvision/NAME[.WEIGHTS]` or `[timm/]NAME[.TAG]`."""
    if ":" in name:
        return _call_factory(name)
    if name.startswith(TORCHVISION_PREFIX):
        return _load_torchvision_model(name.removeprefix(TORCHVISION_PREFIX))
    return _load_timm_model(name.removeprefix("timm/"))


def _call_factory(name: str) -> NamedModel:
    factory = import_factory(name)
    try:
        result = factory()
    except Exception as error:
        raise ValueError(f"Calling {name}() failed with {error!r}.") from error
    if isinstance(result, nn.Module):
        description = f"{name}, with ImageNet's normalization at 224 pixels"
        return NamedModel(result, IMAGENET_TRANSFORM(), description)
    match result:
        case (nn.Module() as model, transform) if callable(transform):
            return NamedModel(model, transform, f"{name}, with its own transform")
    raise ValueError(
        f"{name} returned a {type(result).__name__}. Return a trained torch.nn.Module, or a tuple "
        "of one and a function from an RGB PIL image to its input tensor."
    )


def _load_torchvision_model(name: str) -> NamedModel:
    architecture, _, weights_name = name.partition(".")
    _require_known(architecture, torchvision.models.list_models(), "torchvision model")
    all_weights: Any = torchvision.models.get_model_weights(architecture)
    _require_known(weights_name or "DEFAULT", list(all_weights.__members__), "set of weights")
    weights = all_weights[weights_name or "DEFAULT"]
    model = torchvision.models.get_model(architecture, weights=weights)
    return NamedModel(model, weights.transforms(), f"torchvision's {weights}")


def _load_timm_model(name: str) -> NamedModel:
    try:
        import timm
    except ImportError as error:
        raise ImportError(
            f"The model {name} requires timm: pip install timm. For torchvision's, name it "
            f"{TORCHVISION_PREFIX}{name}."
        ) from error
    known_names = timm.list_pretrained()
    _require_known(name, known_names + [n.partition(".")[0] for n in known_names], "timm model")
    model: Any = timm.create_model(name, pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    description = "timm's {architecture}.{tag}".format_map(model.pretrained_cfg)
    return NamedModel(model, transform, description)


def _require_known(name: str, known_names: list[str], kind: str) -> None:
    if name not in known_names:
        nearest = ", ".join(difflib.get_close_matches(name, set(known_names), cutoff=0))
        raise ValueError(f"There is no pretrained {kind} {name!r}. The nearest are {nearest}.")
