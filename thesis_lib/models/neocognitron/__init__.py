"""Fukushima's neocognitron."""

from thesis_lib.models.neocognitron.network import Neocognitron

__all__ = ["Neocognitron"]
