import pytest
import torch

from p2s_fast import ops
from tests.ops.support import close, gradients, in_float64, lattice, same

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(
    ("size", "dimension", "channels"), [(1, 1, 1), (7, 3, 70), (131, 17, 64), (260, 140, 33)]
)
def test_matches_torch_with_ties(dtype, size, dimension, channels):
    features, weight = lattice(2, size, dimension, dtype), lattice(1, channels, dimension, dtype)[0]
    values, winners = ops.linear_max(features, weight)
    products = features @ weight.T
    same(values, products.amax(1))
    same(winners, (products == values[:, None]).int().cpu().argmax(1))

    def call(a, b):
        return ops.linear_max(a, b)[0]

    features = features + torch.rand_like(features)
    expected = in_float64(gradients, call, features, weight)
    for got, wanted in zip(gradients(call, features, weight), expected, strict=True):
        close(got, wanted)


def test_a_nan_wins_in_its_own_cloud_only():
    features, weight = torch.rand(2, 20, 4), -torch.rand(5, 4)
    features[0, 3, 1] = torch.nan
    values, winners = ops.linear_max(features, weight)
    close(values, (features @ weight.T).amax(1))
    assert (winners[0] == 3).all()
