"""Procedural solids and furniture, y up, for the demo, the tests and the benchmarks."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from p2s_fast.data.datasets import Dataset
from p2s_fast.errors import check_count

Triangles = NDArray[np.float64]  # [T, 3 corners, 3]


def _revolve(radii: ArrayLike, heights: ArrayLike, sides: int = 32) -> Triangles:
    """A profile turned about the y axis."""
    angles = (np.arange(sides + 1) + 0.5) * 2 * np.pi / sides
    r, y = np.asarray(radii, float)[:, None], np.asarray(heights, float)[:, None]
    grid = np.stack(np.broadcast_arrays(r * np.cos(angles), y, r * np.sin(angles)), -1)
    a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    return np.stack([a, b, c, a, c, d], -2).reshape(-1, 3, 3)


def _block(half_sizes: ArrayLike, centre: Sequence[float] = (0, 0, 0)) -> Triangles:
    cube = _revolve([0, 2**0.5, 2**0.5, 0], [-1, -1, 1, 1], sides=4)
    return np.asarray(cube * np.asarray(half_sizes, float) + centre)


def _ellipsoid(rng: Generator) -> Triangles:
    latitudes = np.linspace(0, np.pi, 17)
    return _revolve(np.sin(latitudes), np.cos(latitudes)) * rng.uniform(0.6, 1, 3)


def _box(rng: Generator) -> Triangles:
    return _block(rng.uniform(0.4, 1, 3))


def _cylinder(rng: Generator) -> Triangles:
    return _revolve([0, 1, 1, 0], np.array([0, 0, 1, 1]) * rng.uniform(1, 4))


def _cone(rng: Generator) -> Triangles:
    return _revolve([0, 1, 0], [0, 0, rng.uniform(1.2, 3)])


def _pyramid(rng: Generator) -> Triangles:
    return _revolve([0, 1, 0], [0, 0, rng.uniform(1, 2.5)], sides=4)


def _torus(rng: Generator) -> Triangles:
    angles, tube = np.linspace(0, 2 * np.pi, 17), rng.uniform(0.2, 0.5)
    return _revolve(1 + tube * np.cos(angles), tube * np.sin(angles))


def _on_legs(width: float, depth: float, height: float) -> list[Triangles]:
    corners = [(0.9 * x, -height, 0.9 * z) for x in (-width, width) for z in (-depth, depth)]
    return [_block((width, 0.04, depth)), *(_block((0.04, height, 0.04), at) for at in corners)]


def _table(rng: Generator) -> Triangles:
    return np.concatenate(_on_legs(*rng.uniform((0.6, 0.4, 0.3), (1, 0.7, 0.5))))


def _chair(rng: Generator) -> Triangles:
    width, depth, height, back = rng.uniform((0.35, 0.35, 0.3, 0.3), (0.5, 0.5, 0.45, 0.55))
    rest = _block((width, back, 0.04), (0, back, -depth))
    return np.concatenate([*_on_legs(width, depth, height), rest])


_SHAPES: list[Callable[[Generator], Triangles]] = [
    *(_chair, _torus, _cone, _table),
    *(_ellipsoid, _box, _cylinder, _pyramid),
]
SHAPE_NAMES = [shape.__name__.lstrip("_") for shape in _SHAPES]


def _sample(triangles: Triangles, size: int, rng: Generator) -> NDArray[np.float64]:
    edges = triangles[:, 1:] - triangles[:, :1]
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1)
    chosen = triangles[rng.choice(len(triangles), size, p=areas / areas.sum())]
    return np.asarray(np.einsum("pc,pcx->px", rng.dirichlet(np.ones(3), size), chosen))


def procedural_shapes(count: int, size: int = 1024, seed: int = 0) -> Dataset:
    """`count` clouds, the classes in turn: sampled by area, centred, and in the unit ball."""
    check_count("count", count)
    check_count("size", size, least=2)
    labels = np.arange(count) % len(_SHAPES)
    points = np.empty((count, size, 3), np.float32)
    for index, label in enumerate(labels):
        rng = np.random.default_rng([seed, index])
        cloud = _sample(_SHAPES[label](rng), size, rng)
        cloud -= cloud.mean(0)
        points[index] = cloud / np.linalg.norm(cloud, axis=1).max()
    return Dataset(torch.from_numpy(points), torch.from_numpy(labels), classes=SHAPE_NAMES)
