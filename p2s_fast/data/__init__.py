"""Clouds, meshes and labelled datasets: from files, and procedural."""

from p2s_fast.data.clouds import CLOUD_SUFFIXES, CloudFile, read_cloud, read_clouds, read_mesh
from p2s_fast.data.datasets import Dataset, read_dataset
from p2s_fast.data.shapes import SHAPE_NAMES, procedural_shapes

__all__ = [
    "CLOUD_SUFFIXES",
    "SHAPE_NAMES",
    "CloudFile",
    "Dataset",
    "procedural_shapes",
    "read_cloud",
    "read_clouds",
    "read_dataset",
    "read_mesh",
]
