"""Attacking a dataset, and storing what came of it."""

from p2s_fast.runs.devices import choose_device
from p2s_fast.runs.folder import FORMAT_VERSION, new_folder, write
from p2s_fast.runs.preflight import axis_advice, named_victim
from p2s_fast.runs.run import Run, Summary, attack_dataset

__all__ = [
    "FORMAT_VERSION",
    "Run",
    "Summary",
    "attack_dataset",
    "axis_advice",
    "choose_device",
    "named_victim",
    "new_folder",
    "write",
]
