"""Labelled clouds: from files, and procedural."""

from p2s_fast.data.datasets import Dataset, read_dataset
from p2s_fast.data.shapes import SHAPE_NAMES, procedural_shapes

__all__ = ["SHAPE_NAMES", "Dataset", "procedural_shapes", "read_dataset"]
