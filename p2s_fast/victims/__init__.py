"""Classifiers to attack: [B, N, 3] to logits."""

from p2s_fast.victims.calling import Victim, borrowed, logits_of
from p2s_fast.victims.checkpoints import bundled_names, load, save
from p2s_fast.victims.fast import fast_form
from p2s_fast.victims.pointnet import PointNet

__all__ = [
    "PointNet",
    "Victim",
    "borrowed",
    "bundled_names",
    "fast_form",
    "load",
    "logits_of",
    "save",
]
