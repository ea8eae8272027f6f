"""Clouds, meshes and labelled datasets: from files, and procedural. See docs/your-data.md."""

from p2s_fast.data.clouds import (
    CLOUD_SUFFIXES,
    CloudFile,
    Shape,
    read_cloud,
    read_clouds,
    read_mesh,
    read_shape,
)
from p2s_fast.data.collection import Collection
from p2s_fast.data.datasets import Dataset, read_dataset
from p2s_fast.data.labelling import for_victim
from p2s_fast.data.layouts import cloud_files, open_dataset
from p2s_fast.data.preparation import Batch, Preparation
from p2s_fast.data.shapes import SHAPE_NAMES, procedural_shapes
from p2s_fast.data.writing import POINT_SUFFIXES, write_cloud

__all__ = [
    "CLOUD_SUFFIXES",
    "POINT_SUFFIXES",
    "SHAPE_NAMES",
    "Batch",
    "CloudFile",
    "Collection",
    "Dataset",
    "Preparation",
    "Shape",
    "cloud_files",
    "for_victim",
    "open_dataset",
    "procedural_shapes",
    "read_cloud",
    "read_clouds",
    "read_dataset",
    "read_mesh",
    "read_shape",
    "write_cloud",
]
