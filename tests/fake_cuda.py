"""A fake CUDA device that computes on the CPU, to find device errors without a GPU.

PyTorch's `FakeTensorMode` holds no values, so it cannot run a training loop. Here a CUDA tensor
is a CPU tensor whose storage is flagged, and a CUDA graph is a list of recorded operators.
CUDA's kernels, streams, memory limits and autocast rules are not simulated.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._foreach_utils import _group_tensors_by_device_and_dtype
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

CUDA = torch.device("cuda", 0)
INDEXING_FUNCTIONS = {"__getitem__", "__setitem__", "index_put", "index_put_"}
CROSS_DEVICE_FUNCTIONS = {
    *("copy_", "view_as", "expand_as", "reshape_as", "__set__"),
    "_has_compatible_shallow_copy_type",
}


class DeviceError(RuntimeError):
    """A call that would fail on a CUDA device, or that a CUDA graph could not replay."""


def is_on_cuda(tensor):
    return hasattr(tensor.untyped_storage(), "is_fake_cuda")


def get_tensors(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in get_tensors(item)]
    return []


def flag_as_cuda(value):
    for tensor in get_tensors(value):
        tensor.untyped_storage().is_fake_cuda = True
    return value


class FakeCudaMode(TorchFunctionMode):
    """Tracks each tensor's device, and applies CUDA's rules for mixing devices."""

    def __init__(self):
        super().__init__()
        self.recorder = None  # a GraphRecorder during graph capture
        self.replay_count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if name == "__get__":
            return self._get_attribute(function, args[0])
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._convert_tensor(name, args, kwargs)
        if name in ("device", "_parse_to") or (name == "numpy" and kwargs.get("force")):
            return function(*args, **kwargs)

        inputs = get_tensors([args, kwargs])
        is_cuda = any(map(is_on_cuda, inputs))
        if device := kwargs.get("device"):
            is_cuda = torch.device(device).type == "cuda"
            kwargs["device"] = "cpu"
            if name == "as_tensor":
                return self._convert_tensor("to", [function(*args, **kwargs), device], {})
        elif is_cuda:
            self._check_devices(name, args, inputs)
            if name in CROSS_DEVICE_FUNCTIONS | INDEXING_FUNCTIONS:
                is_cuda = is_on_cuda(args[0])
        if is_cuda and kwargs.get("generator") is not None:
            raise DeviceError(f"{name} received a CPU generator for a CUDA tensor.")
        if self.recorder:
            self._check_capturable(name, inputs)
            # Only on a CPU does one_hot read its input to validate the range.
            self.recorder.allows_reads = name == "one_hot" and len(args) + len(kwargs) > 1
        result = function(*args, **kwargs)
        if self.recorder and get_tensors(result) and not is_cuda:
            raise DeviceError(f"{name} creates a CPU tensor during graph capture.")
        return flag_as_cuda(result) if is_cuda else result

    def _get_attribute(self, getter, tensor):
        if not is_on_cuda(tensor):
            return getter(tensor)
        overrides = {"device": CUDA, "is_cuda": True, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", None)
        return overrides[name] if name in overrides else flag_as_cuda(getter(tensor))

    def _convert_tensor(self, name, args, kwargs):
        tensor, *options = args
        is_cuda = {"cpu": False, "cuda": True}.get(name, is_on_cuda(tensor))
        dtype = kwargs.get("dtype")
        for option in [*options, kwargs.get("device")]:
            if isinstance(option, Tensor):
                is_cuda, dtype = is_on_cuda(option), option.dtype
            elif isinstance(option, str | torch.device):
                is_cuda = torch.device(option).type == "cuda"
            elif isinstance(option, torch.dtype):
                dtype = option
        is_transfer = is_cuda != is_on_cuda(tensor)
        if is_transfer and self.recorder:
            raise DeviceError(f"{name} copies between devices during graph capture.")
        result = tensor.to(
            dtype or tensor.dtype,
            copy=is_transfer or kwargs.get("copy", False),
            memory_format=kwargs.get("memory_format", torch.preserve_format),
        )
        return flag_as_cuda(result) if is_cuda else result

    def _check_devices(self, name, args, inputs):
        """Check a call that has at least one CUDA tensor among its `inputs`."""
        if name in ("numpy", "__array__"):
            raise DeviceError("Cannot convert a CUDA tensor to NumPy; call cpu() first.")
        if name in ("_fused_sgd_", "_fused_adamw_"):
            self._check_fused_layout(name, args[:4])
        if name in INDEXING_FUNCTIONS:
            # A CUDA tensor accepts CPU indices, and assignment to a slice copies across devices.
            if not any(tensor.ndim for tensor in get_tensors(args[1])):
                return
            if not is_on_cuda(args[0]):
                raise DeviceError(f"{name} of a CPU tensor received CUDA indices or values.")
            inputs = get_tensors(args[2:])
        elif name in CROSS_DEVICE_FUNCTIONS:
            return
        is_in_place = name.startswith("__i") or (name.endswith("_") and name[0] != "_")
        # A 0-dimensional CPU tensor is accepted as a scalar operand, but not as the output.
        if any(tensor.ndim and not is_on_cuda(tensor) for tensor in inputs) or (
            is_in_place and isinstance(args[0], Tensor) and not is_on_cuda(args[0])
        ):
            raise DeviceError(f"{name} received tensors on both cuda:0 and cpu.")

    def _check_fused_layout(self, name, tensor_lists):
        """CUDA's fused optimizers require a parameter, its gradient and its state to match."""
        for tensors in zip(*filter(None, tensor_lists), strict=True):
            if len({(tensor.dtype, tensor.squeeze().stride()) for tensor in tensors}) > 1:
                raise DeviceError(f"{name} received tensors with different dtypes or strides.")

    def _check_capturable(self, name, inputs):
        if name in ("tensor", "new_tensor", "tolist"):
            raise DeviceError(f"{name} copies between devices during graph capture.")
        if not all(map(is_on_cuda, inputs)):
            raise DeviceError(f"{name} reads a CPU tensor during graph capture.")


class GraphRecorder(TorchDispatchMode):
    """Records each operator, and rejects those for which the host must read a device value."""

    def __init__(self):
        super().__init__()
        self.calls = []
        self.allows_reads = False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.overloadpacket.__name__ in ("index", "index_put", "index_put_"):
            synchronizes = any(index.dtype == torch.bool for index in get_tensors(args[1]))
        else:
            synchronizes = operator.name() == "aten::_linalg_check_errors" or bool(
                {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operator.tags}
            )
        if synchronizes and not self.allows_reads:
            raise DeviceError(f"{operator} synchronizes with the host during graph capture.")
        result = operator(*args, **(kwargs or {}))
        if operator.namespace == "aten":  # excludes the profiler's operators
            self.calls.append((operator, args, kwargs or {}, result))
        return result


class FakeGraph:
    """Replays the recorded operators on the same tensors, without running the step's Python."""

    def __init__(self, mode):
        self.mode = mode
        self.calls = []
        self.is_first_replay = True

    def replay(self):
        self.mode.replay_count += 1
        if self.is_first_replay:  # unlike CUDA's capture, recording has run the operators once
            self.is_first_replay = False
            return
        replacements = {}

        def get_replacement(tensor):
            return replacements.get(id(tensor), tensor)

        with torch._C.DisableTorchFunction(), torch.no_grad():
            for operator, args, kwargs, recorded in self.calls:
                args, kwargs = tree_map_only(Tensor, get_replacement, (args, kwargs))
                result = operator(*args, **kwargs)
                replacements.update(
                    zip(map(id, tree_leaves(recorded)), tree_leaves(result), strict=True)
                )


class FakeStream:
    def __init__(self, mode):
        self.mode = mode

    def wait_stream(self, stream):
        """Return at once, as CPU operators are synchronous."""

    def is_capturing(self):
        return self.mode.recorder is not None


@contextmanager
def capture_graph(graph, stream=None):
    graph.mode.recorder = GraphRecorder()
    try:
        with graph.mode.recorder as recorder:
            yield
    finally:
        graph.mode.recorder = None
    graph.calls = recorder.calls


def group_by_device(tensor_lists, with_indices=False):
    """Group an optimizer's tensors as PyTorch's C++ does, which cannot see the fake device."""
    groups = _group_tensors_by_device_and_dtype(tensor_lists, with_indices)
    return {
        (lists[0][0].device, key[1]): (lists, indices) for key, (lists, indices) in groups.items()
    }


@contextmanager
def use_fake_cuda(*, bfloat16=False, free_bytes=2**40):
    """Provide the device cuda:0 for the duration of the block, and yield the `FakeCudaMode`."""
    mode = FakeCudaMode()
    stream = FakeStream(mode)

    def synchronize(device=None):
        if mode.recorder:
            raise DeviceError("synchronize is called during graph capture.")

    replacements = {
        "autocast": lambda _device_type, *args, **kwargs: torch.amp.autocast(
            "cpu", *args, **kwargs
        ),
        "accelerator.current_accelerator": lambda check_available=False: CUDA,
        "accelerator.current_stream": lambda: stream,
        "accelerator.synchronize": synchronize,
        "cuda.CUDAGraph": partial(FakeGraph, mode),
        "cuda.Stream": lambda: stream,
        "cuda.current_stream": lambda: stream,
        "cuda.device": nullcontext,
        "cuda.device_count": lambda: 1,
        "cuda.get_device_name": lambda device: "Fake GPU",
        "cuda.get_rng_state": lambda device: torch.get_rng_state(),
        "cuda.graph": capture_graph,
        "cuda.is_bf16_supported": lambda including_emulation: bfloat16,
        "cuda.mem_get_info": lambda device: (free_bytes, free_bytes),
        "cuda.set_rng_state": lambda state, device: torch.set_rng_state(state),
        "cuda.stream": nullcontext,
        "cuda.synchronize": synchronize,
        "optim.Optimizer._group_tensors_by_device_and_dtype": staticmethod(group_by_device),
    }

    def submit_in_mode(executor, function, *args, submit=ThreadPoolExecutor.submit):
        def call_function():
            with mode:  # a mode is thread-local, but a real device is not
                return function(*args)

        return submit(executor, call_function)

    with ExitStack() as stack:
        stack.enter_context(patch.object(ThreadPoolExecutor, "submit", submit_in_mode))
        for name, replacement in replacements.items():
            stack.enter_context(patch(f"torch.{name}", replacement))
        yield stack.enter_context(mode)
