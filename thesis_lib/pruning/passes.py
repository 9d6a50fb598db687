"""Forward passes that pause at each layer, so that many batches can advance together."""

from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from thesis_lib.pruning.batches import Batch
from thesis_lib.pruning.hooks import register_hooks, run_unhooked
from thesis_lib.pruning.layers import Layer
from thesis_lib.pruning.tracing import is_residual_sum


class LayerCall(NamedTuple):
    layer: Layer
    inputs: Tensor
    output: Tensor  # changes to it reach the rest of the pass
    shortcut: Tensor | None  # what is added to the output of a residual layer


def visit_layers(
    model: nn.Module, images: Batch, layers: list[Layer], callback: Callable[[LayerCall], None]
) -> None:
    """Run `model`. A residual layer's callback is deferred until its shortcut is added."""
    pending: dict[Layer, tuple[Tensor, Tensor]] = {}
    summands: dict[int, tuple[Layer, Tensor]] = {}

    def handle_output(layer: Layer, inputs: Tensor, output: Tensor) -> None:
        if layer.is_residual:
            pending[layer] = inputs, output
        else:
            callback(LayerCall(layer, inputs, output, None))

    def record_summand(layer: Layer, _: Tensor, output: Tensor) -> None:
        summands[id(output)] = layer, output

    class ResidualInterceptor(TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if summands and is_residual_sum(getattr(func, "__name__", ""), args, kwargs):
                for summand, shortcut in args, args[::-1]:
                    if id(summand) in summands:
                        layer, _ = summands.pop(id(summand))
                        inputs, output = pending.pop(layer)
                        callback(LayerCall(layer, inputs, output, shortcut))
                        if layer.norm_name:
                            norm = model.get_submodule(layer.norm_name)
                            summand.copy_(run_unhooked(norm, output))
            return func(*args, **(kwargs or {}))

    hooks = []
    for layer in layers:
        hooks.append((model.get_submodule(layer.name), partial(handle_output, layer)))
        if layer.is_residual:
            last_module = model.get_submodule(layer.norm_name or layer.name)
            hooks.append((last_module, partial(record_summand, layer)))
    with torch.no_grad(), register_hooks(hooks), ResidualInterceptor():
        images.run_model(model)


def iterate_layer_calls(
    model: nn.Module, images: Batch, layers: list[Layer]
) -> Generator[LayerCall, None, None]:
    """`visit_layers` as a generator.

    Only a thread can suspend someone else's forward method. It runs only while the caller waits
    for the next item, so the order of operations is fixed.
    """
    calls: SimpleQueue[LayerCall | None] = SimpleQueue()
    should_resume: SimpleQueue[bool] = SimpleQueue()

    def suspend_pass(call: LayerCall) -> None:
        calls.put(call)
        if not should_resume.get():
            should_resume.put(False)  # for the next layer, if the model catches the exception
            raise CancelledError

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(visit_layers, model, images, layers, suspend_pass)
        future.add_done_callback(lambda _: calls.put(None))
        try:
            while (call := calls.get()) is not None:
                yield call
                del call  # release its tensors before the pass allocates more
                should_resume.put(True)
        finally:
            should_resume.put(False)
        future.result()
