"""Features of groups of points."""

import torch
from torch import Tensor

from p2s_fast.reference.clouds import gather
from p2s_fast.reference.pairs import offset_gradients, pair_offsets


def group_max(features: Tensor, indices: Tensor) -> tuple[Tensor, Tensor]:
    members = gather(features, indices).masked_fill(indices[..., None] < 0, -torch.inf)
    values, ranks = members.max(2)
    return values, indices.gather(2, ranks).int()


def group_max_backward(upstream: Tensor, winners: Tensor, size: int) -> Tensor:
    spread = upstream.new_zeros((len(upstream), size + 1, upstream.shape[2]))
    return spread.scatter_add(1, winners.long() + 1, upstream)[:, 1:]


def group_relu(features: Tensor, origins: Tensor, indices: Tensor) -> Tensor:
    return pair_offsets(origins, features, indices).relu()


def group_relu_backward(
    features: Tensor, indices: Tensor, values: Tensor, upstream: Tensor
) -> tuple[Tensor, Tensor]:
    return offset_gradients(features, indices, upstream * (values > 0))[::-1]


def leaky_pool(features: Tensor, slope: float) -> tuple[Tensor, Tensor]:
    active = torch.nn.functional.leaky_relu(features, slope)
    values, winners = active.max(1)
    return torch.stack([values, active.mean(1)], 1), winners.int()
