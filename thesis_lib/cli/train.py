"""`thesis train`."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from thesis_lib.cli.arguments import add_command, add_config_arguments, parse_overrides
from thesis_lib.utils.text import format_count

CHAPTER_BY_NETWORK = {
    "digits": "02_digits",
    "cifar": "03_photographs",
    "resnet": "03_photographs",
    "photos": "03_photographs",
    "handwriting": "02_digits",
}


def add_parser(commands: Any) -> None:
    description = "train a network, or take it from the cache, and write it for `thesis predict`"
    parser = add_command(commands, "train", run_command, description)
    parser.add_argument(
        "network",
        choices=CHAPTER_BY_NETWORK,
        help="the digit CNN (A.2), the Network in Network (A.5), ResNet-8, half-AlexNet (A.8), or "
        "the network of `thesis predict digits`",
    )
    add_config_arguments(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="such as pets.safetensors"
    )
    parser.add_argument(
        "--float16", action="store_true", help="store the weights in half precision"
    )


def run_command(arguments: argparse.Namespace) -> None:
    from thesis_lib.config.resolution import require_data, resolve_config

    chapter = CHAPTER_BY_NETWORK[arguments.network]
    config = resolve_config(chapter, parse_overrides([chapter], arguments)[chapter])
    if config.profile == "reference":
        raise ValueError("The profile reference trains nothing. Use --profile cpu for its values.")
    from thesis_lib.experiments.classifiers import TRAINERS
    from thesis_lib.experiments.jobs import select_config_device
    from thesis_lib.inference import save_classifier

    train_classifier, fields = TRAINERS[arguments.network]
    known_names = (*fields, "seed", "device", "profile")
    if unused_names := sorted(config.model_fields_set - set(known_names)):
        raise ValueError(
            f"`thesis train {arguments.network}` does not read {', '.join(unused_names)}. "
            f"Its parameters are {', '.join(known_names)}."
        )
    require_data(config, fields)
    device = select_config_device(config)
    path = arguments.out.expanduser()
    _require_output_file(path)
    classifier = train_classifier(config.model_copy(update={"device": str(device)}))
    save_classifier(classifier, path, float16=arguments.float16)
    training = classifier.training
    print(
        f"Wrote {path}: {len(classifier.classes)} classes of {training['data']}, "
        f"{format_count(training['epochs'], 'epoch')} on "
        f"{format_count(training['train_images'], 'image')}, {training['test_accuracy']:.2f}% on "
        f"{format_count(training['test_images'], 'test image')}."
    )
    if config.profile == "demo" and fields:
        print("The demo profile trains briefly. For a useful network, add --profile cpu.")


def _require_output_file(path: Path) -> None:
    """Fail before training if `path` cannot be written, or would replace another kind of file."""
    if path.is_dir():
        raise ValueError(f"--out {path} is a directory. Name a file, such as model.safetensors.")
    if path.exists():
        from thesis_lib.inference import load_classifier

        try:
            load_classifier(path)
        except ValueError as error:
            raise ValueError(
                f"--out {path} exists, and is not a valid classifier file. Delete it, or choose "
                "another name."
            ) from error
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()
