"""`thesis prune`."""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from thesis_lib.pruning import Pruned

BUDGETS = {
    "speedup": "the target ratio of original to pruned latency",
    "macs": "the fraction of multiply-adds to keep",
    "parameters": "the fraction of parameters to keep",
}
RUNTIME_BY_SUFFIX = {".onnx": "onnxruntime", ".safetensors": "pytorch"}
MIN_IMAGE_COUNT = 4  # two to fit on, and two to hold out


def add_parser(commands: Any) -> None:
    description = "make a pretrained network faster or smaller, from unlabelled images"
    parser = commands.add_parser("prune", help=description, description=description)
    parser.set_defaults(run=run_command)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a timm name, torchvision/NAME or package.module:function")
    add("--images", type=Path, required=True, metavar="DIR", help="a few hundred typical inputs")
    budgets = parser.add_mutually_exclusive_group(required=True)
    for name, help_text in BUDGETS.items():
        budgets.add_argument(f"--{name}", type=float, metavar="X", help=help_text)
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="NAME.onnx, timed in ONNX Runtime, or NAME.safetensors, timed in PyTorch",
    )
    add("--int8", action="store_true", help="also quantize the ONNX file")
    add("--batch-size", type=int, metavar="N", help="for the timing (default: 1)")
    add("--threads", type=int, metavar="N", help="for the timing (default: one for each core)")
    add("--samples", type=int, default=512, metavar="N", help="images to fit on (default: 512)")
    add("--ignore", nargs="+", default=[], metavar="LAYER", help="modules to leave unchanged")
    add("--max-error", type=float, metavar="E", help="the largest error to accept; inf for any")
    add("--overwrite", action="store_true", help="replace FILE if it exists")


def run_command(arguments: argparse.Namespace) -> None:
    path, directory = arguments.out.expanduser(), arguments.images.expanduser()
    runtime = _validate_output(path, arguments)
    _validate_options(arguments)
    if not directory.is_dir():
        raise ValueError(f"--images {directory} is not a directory.")
    from thesis_lib.datasets.image_files import list_images

    if len(image_paths := list_images(directory)) < MIN_IMAGE_COUNT:
        raise ValueError(f"--images {directory} has {len(image_paths)} images. Add a few hundred.")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            warnings.simplefilter("ignore", FutureWarning)
            result = _prune_model(arguments, image_paths, runtime)
            print(_format_report(result, runtime, arguments.batch_size or 1))
            if runtime == "pytorch":
                result.save(path)
            elif arguments.int8:
                _export_int8(result, path, arguments)
            else:
                result.export_onnx(path)
    except KeyboardInterrupt:  # the general message says that the command resumes
        print(f"\nStopped before writing {path}.", file=sys.stderr)
        sys.exit(130)
    print(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB). Check its accuracy on your data.")


def _prune_model(arguments: argparse.Namespace, image_paths: list[Path], runtime: str) -> "Pruned":
    import torch
    from torch.utils.data import DataLoader

    from thesis_lib import pruning
    from thesis_lib.experiments.named_models import ImageFiles, load_named_model, stack_images
    from thesis_lib.pruning.api import validate_budget
    from thesis_lib.pruning.runtimes import validate_runtime

    options = {name: getattr(arguments, name) for name in BUDGETS}
    validate_budget(options)
    validate_runtime(runtime, 1, None)
    options |= {"samples": arguments.samples, "max_error": arguments.max_error}
    if arguments.speedup:
        options |= {"runtime": runtime, "batch_size": arguments.batch_size or 1}
        if runtime == "onnxruntime":
            options["threads"] = arguments.threads
        elif arguments.threads:
            torch.set_num_threads(arguments.threads)
    model, transform, description = load_named_model(arguments.model)
    model.eval()
    print(f"Pruning {description}, from {len(image_paths):,} images.", file=sys.stderr)
    images = DataLoader(ImageFiles(image_paths, transform), 32, collate_fn=stack_images)
    try:
        if runtime == "onnxruntime":
            with torch.no_grad():
                _require_exportable(model, next(iter(images)), arguments.ignore)
        return pruning.prune(model, images, ignored_layers=arguments.ignore, **options)
    except TypeError as error:  # the model has no parameters, or the transform takes no PIL image
        raise ValueError(error) from error
    except pruning.MaxErrorExceeded as error:
        raise ValueError(str(error).replace("max_error=math.inf", "--max-error inf")) from error


def _require_exportable(model: Any, images: Any, ignored_layers: list[str]) -> None:
    """Export the unpruned model, so that a failure precedes the pruning."""
    from thesis_lib.pruning.onnx_models import convert_and_check
    from thesis_lib.pruning.preparation import PreparedModel

    prepared = PreparedModel(model, images, ignored_layers=ignored_layers, check_scale=False)
    convert_and_check(prepared.model, prepared.sample, prepared.held_out, False, None)


def _export_int8(result: "Pruned", path: Path, arguments: argparse.Namespace) -> None:
    """If int8 is refused, keep the pruned model in float32 under another name."""
    try:
        check = result.export_onnx(path, int8=True, max_error=arguments.max_error)
    except ValueError as error:
        float_path = path.with_suffix(".float32.onnx")
        if float_path.exists() and not arguments.overwrite:
            raise
        result.export_onnx(float_path)
        raise ValueError(f"{error} Wrote the model without int8 to {float_path}.") from error
    print(f"int8, against the pruned model: {_format_errors(**check)}")


def _validate_options(arguments: argparse.Namespace) -> None:
    for name in "batch_size", "threads", "samples", "max_error":
        option, value = "--" + name.replace("_", "-"), getattr(arguments, name)
        if value is not None and not value > 0:
            raise ValueError(f"{option} {value} must be positive.")
        if value is not None and name in ("batch_size", "threads") and arguments.speedup is None:
            raise ValueError(f"{option} needs --speedup, as the other budgets time nothing.")


def _validate_output(path: Path, arguments: argparse.Namespace) -> str:
    """Fail before pruning if `path` cannot be written. Return the runtime that reads it."""
    runtime = RUNTIME_BY_SUFFIX.get(path.suffix.lower())
    if runtime is None or path.is_dir():
        raise ValueError(f"--out {path} must name a file that ends in .onnx or .safetensors.")
    if arguments.int8 and runtime != "onnxruntime":
        raise ValueError(f"--int8 requires an --out that ends in .onnx, not {path}.")
    if path.exists() and not arguments.overwrite:
        raise ValueError(f"--out {path} exists. Choose another name, or pass --overwrite.")
    tempfile.TemporaryFile(dir=next(p for p in path.absolute().parents if p.exists())).close()
    return runtime


def _print_warning(message: Any, *_args: Any, **_kwargs: Any) -> None:
    print(f"thesis: warning: {message}", file=sys.stderr)


def _format_report(result: "Pruned", runtime: str, batch_size: int) -> str:
    report = result.report
    changed = report[(report["macs_after"] < report["macs_before"]).fillna(False)]
    table = changed[["layer", "form", "rank", "channels"]].astype(object).fillna("")
    table["multiply-adds kept"] = (changed["macs_after"] / changed["macs_before"]).map(
        "{:.0%}".format
    )
    skipped = report[report["note"].str.startswith("skipped")]
    lines = [
        *([table.to_string(index=False), ""] if len(table) else []),
        f"Layers: {len(changed)} pruned, {len(report) - len(changed) - len(skipped)} kept whole",
        *(f"  {count} {note}" for note, count in skipped["note"].value_counts().items()),
        f"Kept: {result.macs:.0%} of the multiply-adds, {result.parameters:.0%} of the parameters",
        f"On held-out images: {_format_errors(result.error, result.agreement)}",
    ]
    if result.speedup:
        total = result.speedup["total"]
        lines.append(f"Speed: {total:.2f} times the original's, in {runtime} at {batch_size=}")
    return "\n".join(lines)


def _format_errors(error: float, agreement: float) -> str:
    same = f", the same top-1 prediction for {agreement:.1%}" if agreement >= 0 else ""
    return f"error {error:.3g} of the outputs' variance{same}"
