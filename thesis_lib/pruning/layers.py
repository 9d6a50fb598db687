"""Which layers of a network can be pruned, and the operations that follow each."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from thesis_lib.pruning.batches import FORWARD_ERRORS, Batch, to_batch
from thesis_lib.pruning.channel_groups import ChannelGroup, find_channel_groups, list_following_ops
from thesis_lib.pruning.forms import Shape, count_groups, get_groups, get_shape, is_depthwise
from thesis_lib.pruning.norms import has_activation
from thesis_lib.pruning.outputs import get_float_tensors
from thesis_lib.pruning.tracing import LAYER_TYPES, Node, Trace

MAX_OUT_CHANNELS = 8192  # per group; the output covariance is quadratic in this count
_LAYER_TYPES = (nn.modules.conv._ConvNd, nn.Linear)


@dataclass(eq=False)
class Layer:
    """A layer that can be replaced, with its sizes for the traced batch."""

    name: str
    module: Any
    input_size: torch.Size
    output_size: torch.Size
    norm_name: str | None = None  # the batch normalization that is the only user of its output
    is_residual: bool = False  # whether a shortcut is added to its (normalized) output
    is_selected: bool = False  # whether it follows a data-dependent selection, such as NMS
    input_group: ChannelGroup | None = None
    output_group: ChannelGroup | None = None
    # The activations and pooling whose cost follows the size of `output_group`.
    intermediate_ops: list[Callable[[Tensor], Tensor]] = field(default_factory=list)

    @property
    def channel_axis(self) -> int:
        return -3 if isinstance(self.module, nn.Conv2d) else -1

    def get_shape(self, widths: Mapping[Any, Any], shape: Shape | None = None) -> Shape:
        """`shape`, by default its original one, with the channel groups in `widths` resized."""
        shape = shape or get_shape(self.module)
        inputs = widths.get(self.input_group, shape.inputs)
        return replace(shape, inputs=inputs, outputs=widths.get(self.output_group, shape.outputs))

    def to_rows(self, feature_maps: Tensor, positions: Tensor | None = None) -> Tensor:
        """An output as groups x positions x channels, at `positions` (default: all)."""
        feature_maps = feature_maps.movedim(self.channel_axis, -1)
        if positions is None:
            rows = feature_maps.reshape(-1, feature_maps.shape[-1])
        else:
            rows = _gather_positions(feature_maps, positions, 1)
        return rows.unflatten(1, (count_groups(self.module, rows.shape[1]), -1)).transpose(0, 1)

    def extract_patches(self, inputs: Tensor, positions: Tensor) -> Tensor:
        """The input patches for the output `positions`, as groups x positions x patch."""
        conv = self.module
        if isinstance(conv, nn.Linear):
            return self.to_rows(inputs, positions)
        if any(conv._reversed_padding_repeated_twice):
            mode = conv.padding_mode.replace("zeros", "constant")
            inputs = F.pad(inputs, conv._reversed_padding_repeated_twice, mode)
        geometry = zip(conv.kernel_size, conv.stride, conv.dilation, strict=True)
        for size, stride, dilation in geometry:
            windows = inputs.unfold(2, dilation * (size - 1) + 1, stride)
            inputs = windows[..., ::dilation].movedim(2, 3)
        patches = _gather_positions(inputs.movedim(1, 3), positions, 3)
        return patches.reshape(len(positions), count_groups(conv, inputs.shape[1]), -1).transpose(
            0, 1
        )


def _gather_positions(values: Tensor, positions: Tensor, trailing_dims: int) -> Tensor:
    return values[torch.unravel_index(positions, values.shape[:-trailing_dims])]


@dataclass
class ModelAnalysis:
    """The prunable layers in execution order, and the reason for skipping each other layer."""

    layers: dict[str, Layer]
    skipped_layers: dict[str, str]
    channel_groups: list[ChannelGroup]
    traced_batch_size: int  # the batch size that the layers' sizes are for
    total_activation_size: int  # elements per image
    # The modules whose outputs stand for the model's, if it selects its outputs by their values.
    head_names: list[str]
    first_convolution: tuple[str | None, str | None]  # its name and its batch normalization's

    def __post_init__(self) -> None:
        self.traced_layers = dict(self.layers)  # also retains layers that are skipped later

    def skip_layer(self, name: str, reason: str) -> None:
        self.skipped_layers[name] = reason
        del self.layers[name]
        self.channel_groups = [g for g in self.channel_groups if name not in g.layer_names]

    def require_layers(self) -> None:
        if not self.layers:
            reasons = dict(list(self.skipped_layers.items())[:10]) or "it has no Conv2d or Linear"
            raise ValueError(f"model has no layer that these arguments can prune: {reasons}.")


def analyze_model(model: nn.Module, images: Tensor | Batch) -> ModelAnalysis:
    """Trace `model`, which is in evaluation mode, on the first two images."""
    batch = to_batch(images)[:2]
    try:
        trace = Trace(model, batch)
    except FORWARD_ERRORS as error:
        raise ValueError(
            f"The model fails on a batch of shape {batch.describe_shapes()}. Pass images in the "
            f"layout that it expects, usually N x C x H x W. Cause: {error!r}"
        ) from error

    names = {module: name for name, module in model.named_modules()}
    call_counts = Counter(node.module for node in trace.nodes)
    reference_counts = Counter(id(p) for _, p in model.named_parameters(remove_duplicate=False))
    skip_reasons = {}
    for module in names:
        is_accessed = module in trace.accessed_modules
        reason = _get_skip_reason(module, call_counts[module], is_accessed, reference_counts)
        skip_reasons[module] = reason
    layer_nodes = [node for node in trace.nodes if isinstance(node.module, LAYER_TYPES)]
    layers = {}
    norm_nodes = {}
    for node in layer_nodes:
        module, input_size = node.module, node.inputs[0].shape
        assert module is not None
        if len(input_size) < (4 if isinstance(module, nn.Conv2d) else 2):
            skip_reasons[module] = skip_reasons[module] or "its input has no batch axis"
        if not skip_reasons[module]:
            layers[node] = Layer(names[module], module, input_size, node.output.shape)
            layers[node].is_selected = node.is_selected
        if (user := node.only_user) and user.module in trace.norms and _is_norm_of(user, node):
            norm_nodes[node] = user
    # A branch that runs only in training might also read a group's channels.
    all_called = all(call_counts[m] for m in names if type(m) in LAYER_TYPES)
    channel_groups = _link_channel_groups(layers) if all_called else []
    claimed_sums: set[Node] = set()
    for node, layer in layers.items():
        last_node = node
        if (user := norm_nodes.get(node)) and user.module and not skip_reasons[user.module]:
            layer.norm_name = names[user.module]
            last_node = node if has_activation(user.module) else user
        if (user := last_node.only_user) and user.name == "residual" and user not in claimed_sums:
            layer.is_residual = True
            claimed_sums.add(user)

    def get_name(node: Node | None) -> str | None:
        return names[node.module] if node and node.module is not None else None

    outputs = get_float_tensors(trace.output)
    head_nodes = []
    if trace.nodes[-1].is_selected or not outputs:
        head_nodes = _find_heads(trace.nodes)
        outputs = [node.output for node in head_nodes]
    if not outputs or not all(output.isfinite().all() for output in outputs):
        raise ValueError("The model must return finite float tensors. Check its weights for NaN.")
    activations = get_float_tensors([node.output for node in trace.nodes])
    sizes = [activation.numel() // len(batch) for activation in activations]
    first_node = next((n for n in layer_nodes[:1] if isinstance(n.module, nn.Conv2d)), None)
    return ModelAnalysis(
        layers={layer.name: layer for layer in layers.values()},
        skipped_layers={
            names[module]: reason
            for module, reason in skip_reasons.items()
            if reason and isinstance(module, _LAYER_TYPES)
        },
        channel_groups=channel_groups,
        traced_batch_size=len(batch),
        total_activation_size=max(1, sum(sizes)),
        head_names=list(dict.fromkeys(str(get_name(norm_nodes.get(n, n))) for n in head_nodes)),
        first_convolution=(
            get_name(first_node),
            get_name(first_node and norm_nodes.get(first_node)),
        ),
    )


def _find_heads(nodes: list[Node]) -> list[Node]:
    """The last layers before the output or a data-dependent selection, along each path."""
    heads = []
    final_nodes = {nodes[-1]}
    for node in reversed(nodes):
        if node.is_selected:
            final_nodes.add(node)
        elif not node.users or final_nodes.intersection(node.users):
            if isinstance(node.module, LAYER_TYPES):
                heads.append(node)
            elif node.users or node.name in ("numpy", "tolist"):
                final_nodes.add(node)
    return heads[::-1]


def _get_skip_reason(
    module: Any, call_count: int, is_accessed: bool, reference_counts: Counter
) -> str | None:
    if isinstance(module, _LAYER_TYPES):
        if type(module) not in (nn.Conv2d, nn.Linear) or "forward" in vars(module):
            return f"a {type(module).__name__}, not a plain Conv2d or Linear"
        if len(module.weight) > MAX_OUT_CHANNELS * get_groups(module):
            return f"more than {MAX_OUT_CHANNELS} outputs"
    if any(reference_counts[id(p)] > 1 for p in module.parameters(recurse=False)):
        return "its weights are shared"
    if module._forward_hooks or module._forward_pre_hooks:
        return "it has hooks"
    if is_accessed:
        return "the model reads its attributes"
    if call_count == 0:
        return "never called"
    return "called more than once" if call_count > 1 else None


def _is_norm_of(norm_node: Node, layer_node: Node) -> bool:
    """Whether the normalization's channel axis is the layer's."""
    ndim = 4 if isinstance(layer_node.module, nn.Conv2d) else 2
    return layer_node.output.ndim == ndim and len(norm_node.inputs) == 1


def _link_channel_groups(layers: dict[Node, Layer]) -> list[ChannelGroup]:
    groups = find_channel_groups({node: layer.name for node, layer in layers.items()})
    for group in groups:
        for node, layer in layers.items():
            if layer.name in group.producers:
                layer.output_group, layer.intermediate_ops = group, list_following_ops(node)
            if layer.name in (group.producers if is_depthwise(layer.module) else group.consumers):
                layer.input_group = group
    return groups


def require_called(uncalled_names: Iterable[str]) -> None:
    """Raise ValueError for traced layers that a later batch did not call: they have no data."""
    if names := sorted(uncalled_names):
        raise ValueError(
            f"The model calls layers {names} for only some batches of images. "
            "Prune each branch as a separate model, with images that execute it."
        )
