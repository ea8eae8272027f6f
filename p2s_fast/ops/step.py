"""The fused step of a guided attack."""

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from p2s_fast import reference
from p2s_fast.errors import InputError, check_number, check_positive
from p2s_fast.ops.arguments import Cloud, SpatialIndex, as_batch
from p2s_fast.ops.backend import fake, kernels, using_reference
from p2s_fast.reference.patches import PATCH_SIZE

Norm = Literal["l2", "linf"]


class Fit(NamedTuple):
    """What `p2s_step` needs to fit each point's step size under Eq. 2."""

    moments: Tensor  # [B, N, 2]: Adam's, zero at the start
    penalty: Tensor  # [B]: λ, the weight of the l2 distance
    taken: Tensor  # [B], int64: steps before this one


class Step(NamedTuple):
    points: Tensor
    moments: Tensor | None  # for the next step's Fit


def check_budget(budget: float | None, norm: Norm) -> float | None:
    if norm not in ("l2", "linf"):
        raise InputError(f"norm must be 'l2' or 'linf', got {norm!r}")
    return None if budget is None else check_number("budget", budget, least=0)


def p2s_step(
    points: Tensor,
    clean: Cloud,
    gradient: Tensor,
    *,
    rate: float,
    sigma: float | None = None,
    patches: Tensor | None = None,
    field: Tensor | None = None,
    per_point: bool = False,
    theta: float = 0.5,
    fit: Fit | None = None,
    budget: float | None = None,
    norm: Norm = "l2",
    lengths: Tensor | None = None,
) -> Step:
    """Moves `points` against `gradient` and towards the surface of `clean`, in one kernel.

    With δ = points - clean, the direction is d_i = -g_i/|g| + theta |δ_i| F_i/|F_i| (Eq. 6), |g|
    taken over the cloud, or else `per_point`. F is the mean shift of width `sigma` on `clean`, or
    the field of its `patches`, or `field` [B, N, 3], or absent. Points move by `rate` d_i (Eq. 7),
    scaled with `fit` by max(0, Adam's normalised descent of Eq. 2 along d_i). Then δ is held to
    `budget`: over the cloud for "l2", in each coordinate for "linf". The result has no gradient.
    """
    cloud = as_batch("points", points, lengths)
    shape, tree = points.shape[-2:], None
    if isinstance(clean, SpatialIndex):
        cloud = cloud._replace(lengths=as_batch("clean", clean, lengths).lengths)
        tree, clean = clean.tree, clean.points
    if (sigma is not None) + (patches is not None) + (field is not None) > 1:
        raise InputError("give one of sigma, patches and field, got more")
    run: Any = reference.p2s_step if using_reference() else kernels.p2s_step
    with torch.no_grad():
        moved, moments = run(
            cloud.points,
            cloud.companion("clean", clean, shape),
            cloud.companion("gradient", gradient, shape),
            cloud.lengths,
            tree,
            check_number("rate", rate, least=0),
            check_number("theta", theta),
            None if sigma is None else check_positive("sigma", sigma),
            None
            if patches is None
            else cloud.companion("patches", patches, (shape[0], PATCH_SIZE)),
            None if field is None else cloud.companion("field", field, shape),
            per_point,
            None if fit is None else cloud.companion("fit.moments", fit.moments, (shape[0], 2)),
            None if fit is None else cloud.companion("fit.penalty", fit.penalty, ()),
            None if fit is None else cloud.companion("fit.taken", fit.taken, (), torch.int64),
            check_budget(budget, norm),
            norm == "linf",
        )
    return Step(cloud.restore(moved), cloud.restore(moments) if fit else None)


@fake("p2s_step")
def _fake(points: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    moments = arguments[10]
    batch, size, _ = points.shape
    return points.new_empty(points.shape), points.new_empty(
        (batch, 0 if moments is None else size, 2)
    )
