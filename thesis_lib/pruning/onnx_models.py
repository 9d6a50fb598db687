"""Exporting a model to ONNX, running it in ONNX Runtime, and quantizing it to int8."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from thesis_lib.pruning.batches import Batch
from thesis_lib.pruning.error_limit import select_error_limit
from thesis_lib.pruning.forms import copy_for_evaluation
from thesis_lib.pruning.outputs import (
    SCALE_IMAGE_COUNT,
    OutputMetric,
    compute_outputs,
    get_tensors,
    split_pairs,
)

try:
    import onnxruntime
    import onnxscript  # noqa: F401  (torch.onnx.export would import it only after the pruning)
    from onnxruntime import quantization
    from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors
except ImportError as error:
    raise ImportError(
        "ONNX export requires the onnx extra: pip install onnx onnxruntime onnxscript"
    ) from error

MAX_EXPORT_ERROR = 1e-4  # rounding gives about 1e-12


class FlatModel(nn.Module):
    """A float32 copy of `model` on the CPU, which takes and returns plain tensors."""

    def __init__(self, model: nn.Module, batch: Batch) -> None:
        super().__init__()
        self.model = copy_for_evaluation(model).to("cpu", torch.float32)
        inputs, self.structure = tree_flatten((batch.args, batch.kwargs))
        if not all(isinstance(item, Tensor) for item in inputs):
            raise ValueError("ONNX export requires tensor inputs, but the model takes a list.")
        names = (
            ["images"] if len(batch.args) == 1 else [f"input_{i}" for i in range(len(batch.args))]
        )
        self.input_names = [*names, *batch.kwargs]
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        args, kwargs = tree_unflatten(inputs, self.structure)
        return tuple(get_tensors(self.model(*args, **kwargs)))


class OnnxSession:
    """An exported model in ONNX Runtime on the CPU, called with the original's arguments."""

    def __init__(self, model: bytes, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or torch.get_num_threads()
        # Otherwise this model's idle threads would slow the model that is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except (
            runtime_errors.Fail,
            runtime_errors.InvalidGraph,
            runtime_errors.NotImplemented,
        ) as error:
            raise ValueError(
                f"ONNX Runtime cannot load the exported model. Replace this operation: {error}"
            ) from error
        self.input_names = [value.name for value in self.session.get_inputs()]

    def __call__(self, *args: Tensor, **kwargs: Tensor) -> list[Tensor]:
        inputs = _name_inputs(self.input_names, Batch(args, kwargs))
        return [torch.from_numpy(output) for output in self.session.run(None, inputs)]


@torch.no_grad()
def convert_model(model: nn.Module, images: Batch) -> bytes:
    """The ONNX model, in float32, for any batch size and for the size of `images`."""
    flat_model = FlatModel(model, images)
    inputs = tuple(images[[0, len(images) - 1]].to_cpu().tensors)
    output_count = len(flat_model(*(tensor.clone() for tensor in inputs)))
    output_names = ["output"] if output_count == 1 else [f"output_{i}" for i in range(output_count)]
    try:
        with _disable_warnings():
            program = torch.onnx.export(
                flat_model,
                inputs,
                input_names=flat_model.input_names,
                output_names=output_names,
                dynamic_shapes=(
                    ({0: "batch"}, *[{0: torch.export.Dim.DYNAMIC}] * (len(inputs) - 1)),
                ),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ValueError(
            f"torch.onnx.export fails on this model: {cause} Remove the code that depends on "
            "tensor values or on the batch size, such as post-processing, from its forward method."
        ) from error
    assert program is not None
    return program.model_proto.SerializeToString()


def quantize_model(model: bytes, images: Batch) -> bytes:
    """Static int8 quantization, with the activation ranges of `images`."""
    input_names = OnnxSession(model).input_names
    batches = images.to_cpu().split_evenly(4)
    inputs = (_name_inputs(input_names, batch) for batch in batches)

    class DataReader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(inputs, None)

    with TemporaryDirectory() as directory, _disable_warnings():
        source, destination = Path(directory, "float.onnx"), Path(directory, "int8.onnx")
        source.write_bytes(model)
        quantization.quantize_static(
            source,
            destination,
            DataReader(),
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # 8-bit weights can overflow on x86 processors without VNNI
        )
        return destination.read_bytes()


def convert_and_check(
    model: nn.Module, images: Batch, held_out: Batch, int8: bool, max_error: float | None
) -> tuple[bytes, float, float]:
    """The ONNX model, and its error and top-1 agreement relative to `model` on `held_out`."""
    cpu_model = FlatModel(model, images).model
    held_out = (held_out if len(held_out) else images).to_cpu()
    if not compute_outputs(cpu_model, held_out[:2], ()):
        raise ValueError("ONNX export requires a float output to check. Return the class scores.")
    metric = OutputMetric(cpu_model, split_pairs(held_out[:SCALE_IMAGE_COUNT]), ())
    onnx_model = convert_model(cpu_model, images)
    session: Any = OnnxSession(onnx_model)
    error, agreement = metric.compare_model(session, held_out[:SCALE_IMAGE_COUNT])
    if error > MAX_EXPORT_ERROR:
        raise ValueError(
            f"The exported model's outputs differ from PyTorch's, with an error of {error:.3g}. "
            "Check forward for random operations, and for branches that depend on the images."
        )
    if int8:
        onnx_model = quantize_model(onnx_model, images)
        session = OnnxSession(onnx_model)
        error, agreement = metric.compare_model(session, held_out)
        if error > (limit := select_error_limit(max_error, metric.class_count, agreement)):
            details = "" if math.isnan(agreement) else f" and an agreement of {agreement:.2f}"
            raise ValueError(
                f"int8 gives an error of {error:.3g}{details}, above max_error={limit:g}. "
                "Export without int8, or raise max_error."
            )
    return onnx_model, error, agreement


def _name_inputs(names: list[str], batch: Batch) -> dict[str, Any]:
    tensors = tree_leaves((batch.args, batch.kwargs))
    return {name: tensor.numpy() for name, tensor in zip(names, tensors, strict=True)}


@contextmanager
def _disable_warnings() -> Iterator[None]:
    """Both libraries log advice on every call that does not apply to these models."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(previous_level)
