"""The runtimes in which latency is measured: eager PyTorch and ONNX Runtime."""

from collections.abc import Callable
from typing import Any

from torch import nn

from thesis_lib.pruning.batches import Batch
from thesis_lib.pruning.forms import copy_for_evaluation
from thesis_lib.pruning.timing import PairedTimer

RUNTIMES = ("pytorch", "onnxruntime")


def validate_runtime(name: str, batch_size: int, threads: int | None) -> None:
    if name not in RUNTIMES:
        raise ValueError(f"runtime must be one of {RUNTIMES}, not {name!r}.")
    if batch_size < 1 or (threads is not None and threads < 1):
        raise ValueError(f"{batch_size=} and {threads=} must be at least 1.")
    if name == "onnxruntime":
        from thesis_lib.pruning import onnx_models  # noqa: F401  (fails early if not installed)
    elif threads is not None:
        raise ValueError(
            "threads requires runtime='onnxruntime'. For PyTorch, call torch.set_num_threads."
        )


class Runtime:
    """Times models beside the unpruned `model`, on `batch_size` of `images`."""

    def __init__(
        self, name: str, model: nn.Module, images: Batch, batch_size: int, threads: int | None
    ) -> None:
        self.is_onnx = name == "onnxruntime"
        self.threads = threads
        batch = images[[index % len(images) for index in range(batch_size)]]
        self.batch = batch.to_cpu() if self.is_onnx else batch.to(next(model.parameters()))
        self.device = self.batch.tensors[0].device
        self.description = f"{batch_size=} in {name} on {self.device}"
        self.run_original = self.bind_model(copy_for_evaluation(model))

    def bind_model(self, model: nn.Module) -> Callable[[], Any]:
        """A call that runs `model`, which is in evaluation mode, on the batch."""
        if not self.is_onnx:
            return self.batch.bind_model(model)
        from thesis_lib.pruning.onnx_models import OnnxSession, convert_model

        return self.batch.bind_model(OnnxSession(convert_model(model, self.batch), self.threads))

    def make_timer(self, **models: nn.Module) -> PairedTimer:
        """A timer of `models`, and of the unpruned model under the name "original"."""
        calls = {name: self.bind_model(model) for name, model in models.items()}
        return PairedTimer({"original": self.run_original} | calls, self.device)
