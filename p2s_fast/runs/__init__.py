"""Attacking a dataset, and storing what came of it."""

from p2s_fast.runs.devices import choose_device
from p2s_fast.runs.folder import FORMAT_VERSION, new_folder, write
from p2s_fast.runs.run import Run, Summary, attack_dataset

__all__ = [
    "FORMAT_VERSION",
    "Run",
    "Summary",
    "attack_dataset",
    "choose_device",
    "new_folder",
    "write",
]
