"""One safetensors file: the weights, with the plan as JSON in its header. No pickle."""

import hashlib
import json
import math
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from thesis_lib.pruning.forms import (
    FORMS,
    UNFACTORIZED,
    Plan,
    Shape,
    apply_plan,
    get_kernel_size,
    get_shape,
    is_depthwise,
    read_plan,
)
from thesis_lib.pruning.wrappers import unwrap_model, unwrap_name

FORMAT_VERSION = 1
METADATA_KEY = "thesis_lib.pruning"
CHECKSUM_KEY = "thesis_lib.pruning.sha256"  # optional, as not every format 1 file has it


def save_model(model: nn.Module, path: str | Path, channels_last: bool) -> None:
    model = unwrap_model(model)
    plan = read_plan(model)
    plan = replace(plan, channels_last=plan.channels_last or channels_last)
    # Copies, because safetensors rejects tied and channels-last tensors.
    tensors = {name: t.cpu().contiguous().clone() for name, t in model.state_dict().items()}
    header = json.dumps({"format": FORMAT_VERSION, **asdict(plan)})
    metadata = {METADATA_KEY: header, CHECKSUM_KEY: _compute_checksum(header, tensors)}
    write_atomically(path, save(tensors, metadata))  # save_file would ignore the umask


def write_atomically(path: str | Path, content: bytes) -> None:
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as directory:
        temporary_path = Path(directory) / path.name
        temporary_path.write_bytes(content)
        temporary_path.replace(path)


def load(path: str | Path, unpruned_model: nn.Module) -> nn.Module:
    """Load a pruned model.

    Args:
        path: A file written by `Pruned.save`.
        unpruned_model: The original architecture. It need not be trained, and is not modified.
            DataParallel and torch.compile wrappers are removed.

    Returns:
        The pruned model in evaluation mode, with the device and dtype of `unpruned_model`.

    Raises:
        FileNotFoundError: If `path` does not exist.
        ValueError: If the file is corrupt, has another format version, or does not match
            `unpruned_model`.
    """
    try:
        with safe_open(Path(path).expanduser(), "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header = json.loads(metadata[METADATA_KEY])
        version = header["format"]
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is corrupt, or was not written by Pruned.save.") from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{path} has format {version}. Upgrade thesis_lib to read it.")
    checksum = metadata.get(CHECKSUM_KEY)
    if checksum is not None and checksum != _compute_checksum(metadata[METADATA_KEY], tensors):
        raise ValueError(f"{path} is corrupt: its checksum does not match. Copy or save it again.")
    model = unwrap_model(unpruned_model)
    try:
        shapes = {unwrap_name(n, model): Shape(**shape) for n, shape in header["shapes"].items()}
        folded = tuple(unwrap_name(name, model) for name in header["folded"])
        tensors = {unwrap_name(name, model): tensor for name, tensor in tensors.items()}
        model = _rebuild_model(model, Plan(shapes, folded, header["channels_last"]))
        model.load_state_dict(tensors)
    except (AttributeError, KeyError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"{path} does not match unpruned_model. Pass the unpruned architecture. {error}"
        ) from error
    model.eval()
    return model


def _compute_checksum(header: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _rebuild_model(model: nn.Module, plan: Plan) -> nn.Module:
    """Apply `plan` to layers first, and then to their factors, which a later pruning replaced."""
    factor_shapes = {}
    layer_shapes = {}
    for name, shape in plan.shapes.items():
        parts = name.split(".") if name else []
        if any(".".join(parts[:length]) in plan.shapes for length in range(len(parts))):
            factor_shapes[name] = shape
        else:
            _validate_shape(name, shape, model.get_submodule(name))
            layer_shapes[name] = shape
    model = apply_plan(model, replace(plan, shapes=layer_shapes))
    if factor_shapes:
        return _rebuild_model(model, Plan(factor_shapes, (), plan.channels_last))
    return model


def _validate_shape(name: str, shape: Shape, layer: nn.Module) -> None:
    """Reject an invalid shape before memory is allocated for it."""
    original = get_shape(layer)
    max_rank = max(original.inputs, original.outputs) * math.prod(get_kernel_size(layer))
    if (
        shape.form not in (UNFACTORIZED, *FORMS)
        or not 0 < shape.inputs <= original.inputs
        or not 0 < shape.outputs <= original.outputs
        or (is_depthwise(layer) and shape.inputs != shape.outputs)
        or not 0 <= shape.rank <= max_rank
    ):
        raise TypeError(f"{shape} is invalid for layer {name!r}.")
