"""A model's arguments for a batch of images, and how to find them in what a DataLoader yields."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

IMAGE_KEYS = ("image", "images", "img", "pixel_values", "input", "inputs", "x")
LABEL_KEYS = ("labels", "label", "targets", "target", "y")
# What a forward pass raises for arguments of the wrong type or shape.
FORWARD_ERRORS = RuntimeError, ValueError, LookupError, AssertionError, TypeError, AttributeError


class ImageList(list):
    """C x H x W images whose sizes may differ, as detection models take. It is a pytree leaf."""


@dataclass(frozen=True)
class Batch:
    """The arguments of one forward pass. The first axis of each runs over the images."""

    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(tree_leaves((self.args, self.kwargs))[0])

    def __getitem__(self, index: slice | list[int]) -> "Batch":
        def select_images(values: Any) -> Any:
            if isinstance(values, Tensor):
                return values[index]
            indices = range(len(values))[index] if isinstance(index, slice) else index
            return ImageList(values[i] for i in indices)

        return Batch(*tree_map(select_images, (self.args, self.kwargs)))

    @property
    def tensors(self) -> list[Tensor]:
        return tree_leaves(self._map_tensors(lambda tensor: tensor, list))

    def describe_shapes(self) -> str:
        return " and ".join(str(tuple(tensor.shape)) for tensor in self.tensors)

    def to(self, reference: Tensor) -> "Batch":
        """On the device of `reference`, with the floating-point tensors in its dtype."""

        def convert_tensor(tensor: Tensor) -> Tensor:
            return tensor.detach().to(reference if tensor.is_floating_point() else reference.device)

        return Batch(*self._map_tensors(convert_tensor, ImageList))

    def to_cpu(self) -> "Batch":
        """On the CPU, with the floating-point tensors in float32."""
        return self.to(torch.empty(0, dtype=torch.float32, device="cpu"))

    def transform_images(self, transform: Callable[[Tensor], Tensor]) -> "Batch":
        """Apply `transform` to the only argument, or to each image of a list as a batch of one."""
        argument, *other_arguments = tree_leaves((self.args, self.kwargs))
        if other_arguments:
            raise ValueError("augment requires one input. Augment several in the DataLoader.")
        if isinstance(argument, Tensor):
            return Batch(*self._map_tensors(transform, ImageList))
        return Batch(*self._map_tensors(lambda image: transform(image[None])[0], ImageList))

    def bind_model(self, model: Callable[..., Any]) -> Callable[[], Any]:
        """A call of `model` on a copy of the arguments, which it may modify in place."""
        args, kwargs = self._map_tensors(torch.clone, list)
        return lambda: model(*args, **kwargs)

    def run_model(self, model: Callable[..., Any]) -> Any:
        return self.bind_model(model)()

    def split_evenly(self, batch_size: int) -> list["Batch"]:
        """Batches of about `batch_size`, avoiding size 1, whose batch axis `squeeze` would drop."""
        count = max(1, len(self) // max(2, batch_size))
        size, remainder = divmod(len(self), count)
        starts = [index * size + min(index, remainder) for index in range(count + 1)]
        return [self[starts[index] : starts[index + 1]] for index in range(count)]

    def _map_tensors(self, function: Callable[[Tensor], Any], list_type: type) -> Any:
        def map_leaf(leaf: Any) -> Any:
            return function(leaf) if isinstance(leaf, Tensor) else list_type(map(function, leaf))

        return tree_map(map_leaf, (self.args, self.kwargs))


def to_batch(images: Tensor | Batch) -> Batch:
    return images if isinstance(images, Batch) else Batch((images,))


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    def concatenate_leaves(*leaves: Any) -> Any:
        if isinstance(leaves[0], ImageList):
            return ImageList(image for images in leaves for image in images)
        _require_equal_shapes([leaf.shape[1:] for leaf in leaves])
        return torch.cat(leaves)

    return Batch(*tree_map(concatenate_leaves, *((b.args, b.kwargs) for b in batches)))


def _require_equal_shapes(shapes: list[torch.Size]) -> None:
    if other_shapes := [shape for shape in shapes if shape != shapes[0]]:
        raise ValueError(
            f"images has mixed shapes, {tuple(shapes[0])} and {tuple(other_shapes[0])}. "
            "Resize them to the size used for inference."
        )


def validate_batch(batch: Batch) -> Batch:
    """Return `batch` if its floating-point values are finite."""
    if not all(t.isfinite().all() for t in batch.tensors if t.is_floating_point()):
        raise ValueError("images contains NaN or infinite values. Check the normalization.")
    return batch


class BatchReader:
    """Separates a batch into arguments and labels, by the signature of `model.forward`."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        parameters = [
            parameter
            for parameter in inspect.signature(model.forward).parameters.values()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        ]
        self.names = [parameter.name for parameter in parameters]
        self.required_names = [p.name for p in parameters if p.default is p.empty]
        self.input_count = max(1, len(self.required_names))
        self._list_formats: dict[int, str | None] = {}  # by channel count

    def is_single_batch(self, images: Any) -> bool:
        """Whether `images` holds all the data in one batch, and is not an iterable of batches."""
        if isinstance(images, list | tuple) and len(images) == self.input_count > 1:
            return all(isinstance(item, Tensor) for item in images)
        return isinstance(images, Tensor | Mapping)

    def unpack_batch(self, batch: Any) -> tuple[Batch, Any]:
        """The model's arguments, and the labels or None."""
        if isinstance(batch, Mapping):
            arguments = self._select_entries(batch)
            labels = next((batch[key] for key in LABEL_KEYS if key in batch), None)
        else:
            arguments, labels = self._select_items(batch)
        leaves = tree_leaves((arguments.args, arguments.kwargs))
        invalid = [leaf for leaf in leaves if not isinstance(leaf, Tensor | ImageList)]
        if invalid or not any(tensor.is_floating_point() for tensor in arguments.tensors):
            leaf = (invalid or leaves or [batch])[0]
            raise TypeError(
                "images must be float tensors, preprocessed as the model expects them, not "
                f"{leaf.dtype if isinstance(leaf, Tensor) else type(leaf).__name__}."
            )
        sizes = {len(leaf) if getattr(leaf, "ndim", 1) else None for leaf in leaves}
        if len(sizes) > 1 or None in sizes:
            raise ValueError(
                "Each input must have one entry per image on its first axis, but the shapes are "
                f"{arguments.describe_shapes()}."
            )
        return arguments, labels

    def _select_items(self, batch: Any) -> tuple[Batch, Any]:
        items = list(batch) if isinstance(batch, list | tuple) else [batch]
        if isinstance(batch, list | tuple) and (images := self._read_image_list(batch)) is not None:
            return Batch((images,)), None
        first_item = items[0] if items else None
        labels = items[1] if len(items) > 1 else None
        if isinstance(first_item, Mapping):
            return self._select_entries(first_item), labels
        if isinstance(first_item, list | tuple):
            if (images := self._read_image_list(first_item)) is not None:
                return Batch((images,)), labels
            if len(first_item) == self.input_count > 1:
                return Batch(tuple(first_item)), labels
            if all(isinstance(item, list | tuple) and item for item in items):  # uncollated samples
                columns = list(zip(*items, strict=False))
                if (images := self._read_image_list(columns[0])) is not None:
                    return Batch((images,)), columns[1] if len(columns) > 1 else None
        if len(items) < self.input_count:
            raise ValueError(
                f"The model takes the inputs {self.required_names}, but a batch has {len(items)}. "
                "Pass tuples in that order, or dictionaries with those keys."
            )
        labels = items[self.input_count] if len(items) > self.input_count else None
        return Batch(tuple(items[: self.input_count])), labels

    def _select_entries(self, batch: Mapping) -> Batch:
        entries = {}
        for key, value in batch.items():
            if key not in LABEL_KEYS or key in self.required_names:
                images = self._read_image_list(value) if isinstance(value, list | tuple) else None
                entries[key] = value if images is None else images
        tensors = {k: v for k, v in entries.items() if isinstance(v, Tensor | ImageList)}
        keywords = {name: tensors[name] for name in self.names if name in tensors}
        if self.names and {self.names[0], *self.required_names} <= keywords.keys():
            return Batch((), keywords)
        if self.input_count > 1:
            raise ValueError(
                f"The model takes the inputs {self.required_names}, but a batch has the keys "
                f"{list(batch)}. Rename the keys, or pass tuples."
            )
        keys = [key for key in IMAGE_KEYS if key in entries]
        if not keys:
            ndims = {key: getattr(value, "ndim", 4) for key, value in tensors.items()}
            keys = [key for key, ndim in ndims.items() if ndim == max(ndims.values())]
        if len(keys) != 1:
            raise ValueError(
                f"Cannot tell which of the keys {list(batch)} holds the model's input. Name it "
                f"{(self.names or IMAGE_KEYS)[0]!r}, or pass the tensors alone."
            )
        keywords = {name: value for name, value in keywords.items() if name != keys[0]}
        return Batch((entries[keys[0]],), keywords)

    def _read_image_list(self, items: Sequence[Any]) -> ImageList | Tensor | None:
        """C x H x W images, listed or stacked as the model takes them. None for anything else."""
        if not items or self.input_count > 1:
            return None
        if not all(isinstance(t, Tensor) and t.ndim == 3 and t.is_floating_point() for t in items):
            return None
        channel_count = len(items[0])
        if any(len(item) != channel_count for item in items):
            return None
        if channel_count not in self._list_formats:
            self._list_formats[channel_count] = self._probe_list_format(items[0])
        if self._list_formats[channel_count] == "stack":
            _require_equal_shapes([item.shape for item in items])
            return torch.stack(list(items))
        return ImageList(items) if self._list_formats[channel_count] else None

    @torch.no_grad()
    def _probe_list_format(self, image: Tensor) -> str | None:
        """None if the model takes neither format: `image` is then a batch of three axes."""
        convolutions = [m for m in self.model.modules() if isinstance(m, nn.Conv2d)]
        if not convolutions or len(image) not in (1, 3, convolutions[0].in_channels):
            return None
        formats = {"list": ImageList([image, image]), "stack": torch.stack([image, image])}
        for name, images in formats.items():
            try:
                Batch((images,)).to(next(self.model.parameters())).run_model(self.model)
            except FORWARD_ERRORS:
                continue
            return name
        return None
