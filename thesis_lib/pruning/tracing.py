"""Tracing the dataflow graph of one forward pass.

It records the executed calls, so the model need not be scriptable or free of control flow.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from thesis_lib.pruning.batches import Batch
from thesis_lib.pruning.norms import is_batch_norm
from thesis_lib.pruning.outputs import get_tensors

LAYER_TYPES = (nn.Conv2d, nn.Linear)
ADD_FUNCTIONS = {"add", "add_", "__add__", "__iadd__", "__radd__"}
_METADATA_QUERIES = {"__get__", "__len__", "size", "dim", "numel", "stride", "is_contiguous"}
_CONVERSIONS = {"contiguous", "to", "float", "type", "type_as", "dropout"}  # often the identity
_SELECTIONS = {"nms", "topk", "sort", "argsort", "nonzero", "argwhere", "masked_select"}
_COMMON_ATTRIBUTES = {*dir(nn.Identity()), "_compiled_call_impl"}


@dataclass(eq=False)
class Node:
    """One call of a leaf module or of a torch function."""

    name: str  # of the function; empty for a module
    module: nn.Module | None
    inputs: list[Tensor]
    output: Any
    replay: Callable[[Tensor], Tensor]  # the same call on another first argument
    users: list["Node"] = field(default_factory=list)
    sources: list["Node | None"] = field(default_factory=list)  # the call that made each input
    depends_on_layer: bool = False
    is_selected: bool = False  # whether a layer's values decide its rows, as after NMS or top-k
    is_observed: bool = False  # whether a hook receives its output, or a module attribute holds it

    @property
    def only_user(self) -> "Node | None":
        return self.users[0] if len(self.users) == 1 else None


def is_residual_sum(name: str, args: Any, kwargs: Any) -> bool:
    operands = [a for a in args if isinstance(a, Tensor)]
    is_pair = len(args) == len(operands) == 2 and not kwargs
    return name in ADD_FUNCTIONS and is_pair and operands[0].shape == operands[1].shape


class Trace(TorchFunctionMode):
    """`nodes` in execution order; `accessed_modules` had attributes read outside their forward."""

    def __init__(self, model: nn.Module, images: Batch) -> None:
        super().__init__()
        self.nodes: list[Node] = []
        self.accessed_modules: set[nn.Module] = set()
        self._producers: dict[int, Node] = {}
        self._inside_leaf = False
        self.norms = {module for module in model.modules() if is_batch_norm(module)}
        leaf_types = {
            m: type(m) for m in model.modules() if type(m) in LAYER_TYPES or m in self.norms
        }
        run_model = images.bind_model(model)
        handles = [
            module.register_forward_hook(self._mark_observed)
            for module in model.modules()
            if module._forward_hooks or module._forward_pre_hooks
        ]
        try:
            for module, leaf_type in leaf_types.items():
                module.__class__ = self._make_traced_class(leaf_type)
            with torch.no_grad(), self:
                self.output = run_model()
        finally:
            for module, leaf_type in leaf_types.items():
                module.__class__ = leaf_type
            for handle in handles:
                handle.remove()
        self._mark_observed([vars(module) for module in model.modules()])
        self._record_node("output", None, get_tensors(self.output), None, lambda x: x)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        is_metadata_query = name in _METADATA_QUERIES and not isinstance(output, Tensor)
        is_identity = name in _CONVERSIONS and bool(args) and output is args[0]
        if self._inside_leaf or is_metadata_query or is_identity:
            return output
        if is_residual_sum(name, args, kwargs):
            name = "residual"
        other_kwargs = {key: value for key, value in (kwargs or {}).items() if key != "input"}
        node = self._record_node(
            name, None, [args, kwargs], output, lambda x: func(x, *args[1:], **other_kwargs)
        )
        node.is_selected |= self._is_selection(node, args)
        return output

    def _mark_observed(self, *values: Any) -> None:
        for value in tree_leaves(values):
            if producer := self._producers.get(id(value)):
                producer.is_observed = True

    def _is_selection(self, node: Node, args: Any) -> bool:
        if node.name == "__getitem__":
            masks = [tensor for tensor in node.inputs[1:] if tensor.dtype == torch.bool]
            producers = [self._producers.get(id(mask)) for mask in masks]
            return any(producer and producer.depends_on_layer for producer in producers)
        is_selection = node.name in _SELECTIONS or (node.name == "where" and len(args) == 1)
        return is_selection and node.depends_on_layer

    def _record_node(
        self, name: str, module: Any, arguments: Any, output: Any, replay: Any
    ) -> Node:
        inputs = [a for a in tree_leaves(arguments) if isinstance(a, Tensor)]
        node = Node(name, module, inputs, output, replay)  # holds the tensors, so ids stay unique
        node.depends_on_layer = isinstance(module, LAYER_TYPES)
        node.sources = [self._producers.get(id(tensor)) for tensor in inputs]
        for producer in node.sources:
            if producer:
                producer.users.append(node)
                node.depends_on_layer |= producer.depends_on_layer
                node.is_selected |= producer.is_selected
        self._producers |= {id(t): node for t in tree_leaves(output) if isinstance(t, Tensor)}
        self.nodes.append(node)
        return node

    def _make_traced_class(self, leaf_type: Any) -> type:
        """A subclass that records its calls. Hooks would disable some models' fast paths."""

        def forward(module: nn.Module, *args: Any, **kwargs: Any) -> Tensor:
            self._inside_leaf = True
            output = leaf_type.forward(module, *args, **kwargs)
            self._inside_leaf = False
            self._record_node("", module, [args, kwargs], output, module)
            return output

        def get_attribute(module: nn.Module, attribute: str) -> Any:
            if not self._inside_leaf and attribute not in _COMMON_ATTRIBUTES:
                self.accessed_modules.add(module)
            return object.__getattribute__(module, attribute)

        methods = {"forward": forward, "__getattribute__": get_attribute}
        return type(leaf_type.__name__, (leaf_type,), methods)
