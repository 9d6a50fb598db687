"""The networks that `thesis train` writes. They share their cached runs with the chapters."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from thesis_lib import models, runs
from thesis_lib.config.dataset_registry import DATASETS
from thesis_lib.datasets import Dataset
from thesis_lib.datasets.bit_depths import measure_level_ranges
from thesis_lib.datasets.handwriting import load_handwriting
from thesis_lib.datasets.layouts import list_directory
from thesis_lib.experiments import shared_networks
from thesis_lib.experiments.data import DatasetLoader, compute_data_digest
from thesis_lib.experiments.definition import DATA_FIELDS
from thesis_lib.experiments.digits.cnn import BATCHNORM_FIELDS, make_batchnorm_recipe
from thesis_lib.inference import Classifier
from thesis_lib.models.handwriting import make_handwriting_cnn
from thesis_lib.training.handwriting import make_handwriting_recipe

HANDWRITING_EPOCHS = 3
RESNET_FIELDS = ("cifar", "cifar_epochs", "grow", "batch_size")


def train_digits_classifier(config: Any) -> Classifier:
    data = DatasetLoader().load("digits", config.digits).take_first(config.train_images)
    recipe = make_batchnorm_recipe(config)
    run = shared_networks.train_digit_cnn(data, recipe, config.seed, config.device)
    return make_classifier("digits_batchnorm", run, data, config, BATCHNORM_FIELDS)


def train_cifar_classifier(config: Any) -> Classifier:
    data = DatasetLoader().load("cifar", config.cifar)
    run = shared_networks.train_nin(config, data, config.seed)
    return make_classifier("cifar_nin", run, data, config, shared_networks.NIN_FIELDS)


def train_resnet_classifier(config: Any) -> Classifier:
    """Train the network of `thesis predict cifar10`: ResNet-8, by the recipe of A.5."""
    data = DatasetLoader().load("cifar", config.cifar)
    make_model = partial(models.cifar_resnet, 8, len(data.classes))
    recipe = shared_networks.make_nin_recipe(config)
    run = runs.trained(make_model, data, recipe, seed=config.seed, device=config.device)
    return make_classifier("cifar_resnet8", run, data, config, RESNET_FIELDS)


def train_photos_classifier(config: Any) -> Classifier:
    data = DatasetLoader().load("photos", config.photos)
    run = shared_networks.train_half_alexnet(config, data, config.seed)
    classifier = make_classifier("half_alexnet", run, data, config, shared_networks.ALEXNET_FIELDS)
    if config.photos in DATASETS:  # their files have 8 bits
        return classifier
    level_ranges = measure_level_ranges(list_directory(config.photos).files)
    return replace(classifier, level_ranges=level_ranges)


def train_handwriting_classifier(config: Any) -> Classifier:
    """Train the network of `thesis predict digits`. Its data and schedule are fixed."""
    data = load_handwriting()
    recipe = make_handwriting_recipe(HANDWRITING_EPOCHS)
    run = runs.trained(make_handwriting_cnn, data, recipe, seed=config.seed, device=config.device)
    return make_classifier("handwriting_cnn", run, data, config, ())


def make_classifier(
    architecture: str, run: runs.Run, data: Dataset, config: Any, fields: tuple[str, ...]
) -> Classifier:
    """Describe `run`. The path of a user's directory is left out, as the file may be shared."""
    training = {
        "data": data.name,
        "data_digest": compute_data_digest(data),
        "train_images": len(data.train),
        "test_images": len(data.test),
        "test_accuracy": run.accuracy,
        "epochs": len(run.history),
        "seed": config.seed,
        "parameters": {name: getattr(config, name) for name in fields if name not in DATA_FIELDS},
        "device": config.device,
        "torch": str(torch.__version__),
    }
    return Classifier(
        model=run.model, architecture=architecture, classes=data.classes, training=training
    )


# Name: the function of a chapter's config, whose `device` is not "auto", and the fields it reads.
TRAINERS: dict[str, tuple[Callable[[Any], Classifier], tuple[str, ...]]] = {
    "digits": (train_digits_classifier, BATCHNORM_FIELDS),
    "cifar": (train_cifar_classifier, shared_networks.NIN_FIELDS),
    "resnet": (train_resnet_classifier, RESNET_FIELDS),
    "photos": (train_photos_classifier, shared_networks.ALEXNET_FIELDS),
    "handwriting": (train_handwriting_classifier, ()),
}
