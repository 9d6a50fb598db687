"""Finding the channels that can be removed, and all the layers that write or read them.

A channel keeps its index through activations, pooling and depthwise convolutions. A residual
addition, or the gate of a squeeze-and-excitation block, ties it to the other operand's.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from thesis_lib.pruning.batches import FORWARD_ERRORS
from thesis_lib.pruning.forms import get_groups, is_depthwise
from thesis_lib.pruning.tracing import Node

_UNARY_OPS = {
    *("relu", "relu6", "hardtanh", "leaky_relu", "elu", "gelu", "silu", "hardswish", "mish"),
    *("tanh", "sigmoid", "hardsigmoid", "dropout", "dropout2d"),
    *("max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "mean", "flatten"),
}
_BINARY_OPS = {"residual", "add", "mul"}


@dataclass(eq=False)
class ChannelGroup:
    """Layer names. A depthwise layer is a producer only, although its inputs are in the group."""

    size: int
    producers: list[str] = field(default_factory=list)
    consumers: list[str] = field(default_factory=list)

    @property
    def layer_names(self) -> list[str]:
        return list(dict.fromkeys(self.producers + self.consumers))


def find_channel_groups(layer_names: Mapping[Node, str]) -> list[ChannelGroup]:
    """The groups that involve only the prunable layers `layer_names`."""
    groups: list[ChannelGroup] = []
    for node, name in layer_names.items():
        is_grouped = any(name in group.producers for group in groups)
        if not is_grouped and (group := _collect_group(node, layer_names)):
            groups.append(group)
    return groups


def list_following_ops(node: Node) -> list[Callable[[Tensor], Tensor]]:
    """The activations and pooling that read only the output of `node`."""
    operations = []
    while (user := node.only_user) and _is_unary(user):
        operations.append(user.replay)
        node = user
    return operations


def _collect_group(start: Node, layer_names: Mapping[Node, str]) -> ChannelGroup | None:
    """Search the graph from `start`. None if any operation there depends on the channel count."""
    axis = 1 if isinstance(start.module, nn.Conv2d) or start.output.ndim == 2 else -1
    group = ChannelGroup(start.output.shape[axis])

    def is_dense_layer(node: Any) -> bool:
        if node not in layer_names or get_groups(node.module) > 1:
            return False
        return (
            axis == 1 if isinstance(node.module, nn.Conv2d) else axis == -1 or node.output.ndim == 2
        )

    nodes: list[Any] = [start]  # those whose outputs have the channels; it grows in the loop
    for node in nodes:
        neighbors = [user for user in node.users if not is_dense_layer(user)]
        group.consumers += [layer_names[user] for user in node.users if is_dense_layer(user)]
        if is_dense_layer(node):
            group.producers.append(layer_names[node])
        elif node in layer_names and is_depthwise(node.module) and axis == 1:
            group.producers.append(layer_names[node])
            neighbors += node.sources
        elif _preserves_channels(node, axis, group.size):
            neighbors += node.sources
        else:
            return None
        if node.is_observed or None in neighbors:  # None is a model input, or a parameter
            return None
        nodes += [neighbor for neighbor in dict.fromkeys(neighbors) if neighbor not in nodes]
    return group if group.consumers else None


def _is_unary(node: Node) -> bool:
    return node.name.strip("_") in _UNARY_OPS | _BINARY_OPS and len(node.inputs) == 1


def _preserves_channels(node: Node, axis: int, size: int) -> bool:
    """Whether `node` computes each output channel from the same channel of its inputs alone."""
    tensors = [node.output, *node.inputs]
    if not all(isinstance(t, Tensor) and t.ndim > 1 and t.shape[axis] == size for t in tensors):
        return False
    if not _is_unary(node):
        return node.name.strip("_") in _BINARY_OPS and len({t.ndim for t in tensors}) == 1
    generator = torch.Generator().manual_seed(0)
    values = torch.randn(node.inputs[0].shape, generator=generator).to(node.inputs[0])
    try:  # its arguments decide which axes it pools or flattens
        actual = node.replay(values.narrow(axis, 1, size - 1).clone())
        expected = node.replay(values).narrow(axis, 1, size - 1)
    except FORWARD_ERRORS:
        return False
    return actual.shape == expected.shape and torch.allclose(actual, expected, atol=1e-4)
