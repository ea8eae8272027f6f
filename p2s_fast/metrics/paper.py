"""The paper's six metrics."""

import torch
from torch import Tensor

from p2s_fast import ops
from p2s_fast.errors import InputError
from p2s_fast.ops.arguments import as_pair

NEIGHBOURS = 16
# The paper's tables give each metric as a multiple of these.
PAPER_UNITS = {"cd": 1e-4, "hd": 1e-2, "l2": 1.0, "gr": 1.0, "curv": 1e-2, "emd": 1e-2}
# Bounds the neighbour lists held at once to about 100 MB.
_POINTS_AT_ONCE = 1 << 19


def imperceptibility(clean: Tensor, adversarial: Tensor) -> dict[str, Tensor]:
    """{"cd", "hd", "l2", "gr", "curv", "emd"}, each [B] and unscaled.

    cd and hd are squared, and go from the adversarial cloud to the clean one.
    """
    before, after = as_pair(("clean", "adversarial"), clean, adversarial, None, None)
    size = clean.shape[-2]
    if adversarial.shape[-2] != size:
        raise InputError(
            f"adversarial must have clean's {size} points, got {adversarial.shape[-2]}"
        )
    if not NEIGHBOURS < size <= ops.MAX_EMD_POINTS:
        raise InputError(
            f"the metrics need from {NEIGHBOURS + 1} to {ops.MAX_EMD_POINTS} points per cloud, "
            f"got {size}"
        )
    clouds = _POINTS_AT_ONCE // size
    pairs = zip(before.points.split(clouds), after.points.split(clouds), strict=True)
    parts = [_measure(*pair) for pair in pairs]
    return {name: before.restore(torch.cat([part[name] for part in parts])) for name in PAPER_UNITS}


def _measure(clean: Tensor, adversarial: Tensor) -> dict[str, Tensor]:
    distances, nearest = ops.nearest(adversarial, clean)
    nearest = nearest.clamp(min=0)  # -1 marks a NaN cloud, whose metrics are NaN all the same
    before = ops.surface(clean, NEIGHBOURS)
    clean_normals = before.normals.gather(1, nearest[..., None].expand(-1, -1, 3))
    after = ops.surface(adversarial, NEIGHBOURS, normals=clean_normals)
    return {
        "cd": distances.mean(1),
        "hd": distances.amax(1),
        "l2": (adversarial - clean).norm(dim=(1, 2)),
        "gr": after.roughness.amax(1),
        "curv": (after.curvature - before.curvature.gather(1, nearest)).square().mean(1),
        "emd": ops.emd(adversarial, clean),
    }
