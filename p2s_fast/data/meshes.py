"""Mesh and point files, through trimesh."""

from pathlib import Path
from typing import Any

import numpy as np

from p2s_fast.data.arrays import Array
from p2s_fast.errors import InputError

MESH_SUFFIXES = (".ply", ".obj", ".off", ".stl")


def read_geometry(path: Path) -> tuple[Array, Array]:
    """The vertices [N, 3] in the file's order, and the triangles [F, 3, 3]; both float64."""
    import trimesh  # It takes half a second to load.

    # Without these, trimesh merges, splits or drops vertices, and opens the files of textures.
    as_stored: dict[str, Any] = {"process": False, "maintain_order": True, "fix_texture": False}
    as_stored |= {"skip_materials": True, "group_material": False}
    try:
        with path.open("rb") as file:
            scene = trimesh.load_scene(file, path.suffix[1:].lower(), **as_stored)
        parts = list(scene.geometry.values())
        vertices = [part.vertices for part in parts]
        triangles = [part.triangles for part in parts if len(getattr(part, "faces", ()))]
        if path.suffix.lower() == ".stl":  # It stores only corners, which trimesh merges at times.
            vertices = [corners.reshape(-1, 3) for corners in triangles]
        return (
            np.concatenate([np.empty((0, 3)), *vertices]),
            np.concatenate([np.empty((0, 3, 3)), *triangles]),
        )
    except OSError:
        raise
    except Exception as error:  # Each of its readers fails in its own way.
        raise InputError(
            f"{path} must be a whole {path.suffix} file, but reading it gave: {error!r}"
        ) from error
