"""Factorization forms, and the plan that assigns a form and rank to each layer.

A factorized layer is a sequence of two layers. The first spans the input channels and some kernel
axes, and outputs `rank` channels per group; the second spans those and the remaining axes. The
first has no bias, so padding its output is equivalent to padding its input. The depthwise form
has three layers.
"""

import copy
import math
from dataclasses import astuple, dataclass, field
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from thesis_lib.pruning.norms import make_folded_norm

UNFACTORIZED = "whole"  # the form names are written to saved files and reports
DEPTHWISE = "depthwise"  # three factors: 1 x 1, k x k per channel, 1 x 1
FIRST_AXES = {  # whether the first factor spans the kernel's height and its width
    "inputs": (False, False),  # 1 x 1, then k x k: Method A's form
    "outputs": (True, True),  # k x k, then 1 x 1: Method B's form
    "vertical": (True, False),  # k x 1, then 1 x k
    "horizontal": (False, True),  # 1 x k, then k x 1
}
FORMS = (*FIRST_AXES, DEPTHWISE)
# Attributes that mark the substituted modules. They are plain values, so a pickle needs only torch.
SHAPE_ATTRIBUTE = "_pruning_shape"
FOLDED_ATTRIBUTE = "_pruning_folded"


@dataclass(frozen=True)
class Shape:
    """A layer's target form and rank. `inputs` and `outputs` are its channel counts."""

    inputs: int
    outputs: int
    form: str = UNFACTORIZED
    rank: int = 0


@dataclass(frozen=True)
class Plan:
    """The structural changes to a model, by module name. It holds no weights."""

    shapes: dict[str, Shape] = field(default_factory=dict)
    folded: tuple[str, ...] = ()  # batch normalizations folded into the preceding layer
    channels_last: bool = False


def get_groups(layer: Any) -> int:
    return getattr(layer, "groups", 1)


def is_depthwise(layer: Any) -> bool:
    return 1 < get_groups(layer) == layer.in_channels == layer.out_channels


def count_groups(layer: Any, channel_count: int) -> int:
    """Its groups when it has `channel_count` channels: a depthwise layer has one for each."""
    return channel_count if is_depthwise(layer) else get_groups(layer)


def get_kernel_size(layer: Any) -> tuple[int, int]:
    return getattr(layer, "kernel_size", (1, 1))


def get_shape(layer: Any) -> Shape:
    return Shape(layer.weight.shape[1] * get_groups(layer), layer.weight.shape[0])


def get_weight_matrix(layer: Any) -> Tensor:
    """The weights as groups x outputs x patch, where a patch runs over channel, row and column."""
    return layer.weight.detach().flatten(1).unflatten(0, (get_groups(layer), -1))


def split_patch(matrix: Tensor, kernel: tuple[int, int], form: str) -> Tensor:
    """Split the last (patch) axis into the first factor's and the second factor's indices."""
    patches = matrix.unflatten(-1, (-1, *kernel))
    if form == "horizontal":
        patches = patches.mT
    return patches.reshape(*matrix.shape[:-1], -1, count_second_taps(kernel, form))


def count_second_taps(kernel: tuple[int, int], form: str) -> int:
    """The number of kernel positions in the second factor."""
    axes = zip(kernel, FIRST_AXES[form], strict=True)
    return math.prod(size for size, is_first in axes if not is_first)


def compute_full_rank(layer: Any, shape: Shape) -> int:
    """The rank at which `shape.form` can reproduce any layer of that shape."""
    kernel, groups = get_kernel_size(layer), count_groups(layer, shape.outputs)
    if shape.form == DEPTHWISE:
        return min(shape.inputs, shape.outputs) * math.prod(kernel)
    taps = count_second_taps(kernel, shape.form)
    return min(shape.inputs * math.prod(kernel) // taps, shape.outputs * taps) // groups


def build_layer(layer: Any, shape: Shape) -> nn.Module:
    """Zero-initialized layers for `shape`, with `layer`'s geometry, device, dtype and mode."""
    groups = count_groups(layer, shape.outputs)
    if shape.form == UNFACTORIZED:
        return _build_factor(layer, shape.inputs, shape.outputs, (True, True), True, groups)
    if shape.form == DEPTHWISE:
        return nn.Sequential(
            _build_factor(layer, shape.inputs, shape.rank, (False, False), bias=False),
            _build_factor(
                layer, shape.rank, shape.rank, (True, True), bias=False, groups=shape.rank
            ),
            _build_factor(layer, shape.rank, shape.outputs, (False, False), bias=True),
        ).train(layer.training)
    first_axes = FIRST_AXES[shape.form]
    second_axes = (not first_axes[0], not first_axes[1])
    mid_channels = shape.rank * groups
    return nn.Sequential(
        _build_factor(layer, shape.inputs, mid_channels, first_axes, False, groups),
        _build_factor(layer, mid_channels, shape.outputs, second_axes, True, groups),
    ).train(layer.training)


def _build_factor(
    layer: Any,
    in_channels: int,
    out_channels: int,
    axes: tuple[bool, bool],
    bias: bool,
    groups: int = 1,
) -> nn.Module:
    def select_axes(values: Any, default: int) -> Any:
        return tuple(v if is_used else default for v, is_used in zip(values, axes, strict=True))

    options = {"bias": bias, "device": "meta", "dtype": layer.weight.dtype}
    if isinstance(layer, nn.Linear):
        factor: nn.Module = nn.Linear(in_channels, out_channels, **options)
    else:
        padding = layer.padding if isinstance(layer.padding, str) else select_axes(layer.padding, 0)
        geometry = select_axes(layer.kernel_size, 1), select_axes(layer.stride, 1), padding
        options["padding_mode"] = layer.padding_mode if any(axes) else "zeros"
        factor = nn.Conv2d(
            in_channels,
            out_channels,
            *geometry,
            select_axes(layer.dilation, 1),
            groups,
            **options,
        )
    for parameter in factor.to_empty(device=layer.weight.device).parameters():
        nn.init.zeros_(parameter).requires_grad_(layer.weight.requires_grad)
    return factor.train(layer.training)


@torch.no_grad()
def set_factor_weights(module: Any, weights: list[Tensor], bias: Tensor) -> None:
    """Set a `build_layer` result from one groups x outputs x patch matrix per factor."""
    factors: Any = list(module) if isinstance(module, nn.Sequential) else [module]
    for factor, weight in zip(factors, weights, strict=True):
        factor.weight.copy_(weight.reshape(factor.weight.shape))
    factors[-1].bias.copy_(bias.flatten())


def copy_model(model: nn.Module, substitutes: dict[int, Any] | None = None) -> nn.Module:
    """A deep copy, with `substitutes` by id wherever the model refers to those objects.

    deepcopy rejects non-leaf tensors, such as weight_norm's weights and cached feature maps.
    """
    attributes = tree_leaves([vars(module) for module in model.modules()])
    non_leaves = [t for t in attributes if isinstance(t, Tensor) and not t.is_leaf]
    memo = {id(tensor): tensor.detach().clone() for tensor in non_leaves}
    return copy.deepcopy(model, memo | (substitutes or {}))


def apply_plan(model: nn.Module, plan: Plan) -> nn.Module:
    """A copy of `model` with the planned layers substituted and zero-initialized."""
    replacements: dict[str, nn.Module] = {}
    for name in plan.folded:
        replacements[name] = make_folded_norm(model.get_submodule(name))
        vars(replacements[name])[FOLDED_ATTRIBUTE] = True
    for name, shape in plan.shapes.items():
        replacements[name] = build_layer(model.get_submodule(name), shape)
        vars(replacements[name])[SHAPE_ATTRIBUTE] = astuple(shape)
    substitutes = {id(model.get_submodule(name)): new for name, new in replacements.items()}
    result = copy_model(model, substitutes)
    new_modules = set(replacements.values())
    for module in result.modules():
        if plan.channels_last and isinstance(module, nn.Conv2d):
            module.to(memory_format=torch.channels_last)
        if hasattr(type(module), "save_pretrained") and new_modules & set(module.modules()):
            vars(module)["save_pretrained"] = refuse_save_pretrained
    return result


def read_plan(model: nn.Module) -> Plan:
    """The changes of every pruning that `model` has had. A layer precedes its factors."""
    marks = {name: vars(module) for name, module in model.named_modules()}
    weights = [module.weight for module in model.modules() if type(module) is nn.Conv2d]
    return Plan(
        {n: Shape(*mark[SHAPE_ATTRIBUTE]) for n, mark in marks.items() if SHAPE_ATTRIBUTE in mark},
        tuple(name for name, mark in marks.items() if FOLDED_ATTRIBUTE in mark),
        channels_last=not all(weight.is_contiguous() for weight in weights),
    )


def refuse_save_pretrained(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise RuntimeError(
        "save_pretrained cannot save a pruned model: from_pretrained would build the unpruned "
        "architecture, with random weights in the pruned layers. Use result.save(path), and "
        "pruning.load(path, unpruned_model)."
    )


def copy_for_evaluation(model: nn.Module, plan: Plan = Plan()) -> nn.Module:
    """`apply_plan`, in evaluation mode."""
    result = apply_plan(model, plan)
    result.eval()  # returns None if the model's override of `train` does
    return result


def transfer_weights(fitted: nn.Module, model: nn.Module, plan: Plan) -> nn.Module:
    """The fitted weights, in the dtypes, modes and frozen parameters of the unpruned `model`."""
    result = apply_plan(model, plan)
    result.load_state_dict(fitted.state_dict())
    return result
