import math

import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import softmax

from p2s_fast import ops
from tests.ops.support import array, close, gradients, in_float64

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize(("queries", "size"), [(1, 1), (70, 129), (130, 1024), (5, 2300)])
@pytest.mark.parametrize("sigma", [0.02, 0.5])
def test_matches_scipy(dtype, queries, size, sigma):
    query, points = torch.rand(queries, 3, dtype=dtype), torch.rand(size, 3, dtype=dtype)
    weights = softmax(-cdist(array(query), array(points), "sqeuclidean") / (2 * sigma**2), axis=1)
    close(ops.mean_shift(query, points, sigma), weights @ array(points) - array(query))


def test_is_the_scaled_gradient_of_the_log_density():
    query, points = torch.rand(2, 40, 3, dtype=torch.float64)
    query.requires_grad_()
    log_density = (-(query[:, None] - points).square().sum(2) / (2 * 0.1**2)).logsumexp(1)
    close(
        ops.mean_shift(query, points, 0.1),
        0.1**2 * torch.autograd.grad(log_density.sum(), query)[0],
    )


@pytest.mark.parametrize("sigma", [1e-4, 1e-200])
def test_a_narrow_field_leads_to_the_nearest_point_from_afar(sigma):
    query, points = torch.randn(20, 3) * 5, torch.rand(300, 3)
    nearest = cdist(array(query), array(points)).argmin(1)
    close(ops.mean_shift(query, points, sigma), points[nearest] - query)


def test_a_wide_field_leads_to_the_centroid():
    query, points = torch.rand(20, 3), torch.rand(300, 3)
    close(ops.mean_shift(query, points, 1e200), points.mean(0) - query)


def test_gradients_across_several_tiles(dtype):
    query, points = torch.rand(2, 140, 3, dtype=dtype), torch.rand(2, 75, 3, dtype=dtype)

    def call(a, b):
        return ops.mean_shift(a, b, 0.2)

    expected = in_float64(gradients, call, query, points)
    for got, wanted in zip(gradients(call, query, points), expected, strict=True):
        close(got, wanted)


def test_the_density_of_two_points():
    points = torch.tensor([[0.0, 0, 0], [0, 2, 0]])
    expected = [(1 + math.exp(-2)) / 2, (math.exp(-0.5) + math.exp(-2.5)) / 2]
    close(ops.density(torch.tensor([[0.0, 0, 0], [1, 0, 0]]), points, 1), expected)


def test_gradients_on_a_cloud_whose_index_both_passes_share():
    query, points = torch.rand(1, 3, 3).double(), torch.rand(1, 8192, 3).double()

    def field(query, points):
        return ops.mean_shift(query, points, 0.03, points_lengths=torch.tensor([700]))

    expected = in_float64(gradients, field, query, points)
    for got, wanted in zip(gradients(field, query, points), expected, strict=True):
        close(got, wanted, 1e-8)
