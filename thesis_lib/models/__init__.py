"""The book's networks. Each takes float images N x C x H x W in [0, 1]."""

from thesis_lib.models.alexnet import half_alexnet
from thesis_lib.models.cifar import cifar_inception, cifar_nin, cifar_plain
from thesis_lib.models.dbn import DBN
from thesis_lib.models.digits import digits_batchnorm, digits_dropout
from thesis_lib.models.lenet import lenet5
from thesis_lib.models.neocognitron import Neocognitron
from thesis_lib.models.rbm import RBM
from thesis_lib.models.resnet import cifar_resnet

__all__ = [
    "DBN",
    "RBM",
    "Neocognitron",
    "cifar_inception",
    "cifar_nin",
    "cifar_plain",
    "cifar_resnet",
    "digits_batchnorm",
    "digits_dropout",
    "half_alexnet",
    "lenet5",
]
