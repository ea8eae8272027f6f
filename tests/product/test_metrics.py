import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from p2s_fast import data, metrics
from p2s_fast.errors import InputError


def by_numpy(clean, adversarial):
    def patches(cloud):
        offsets = cloud[cdist(cloud, cloud).argsort(1)[:, 1:17]] - cloud[:, None]
        normals = np.stack([np.linalg.eigh(np.cov(patch.T))[1][:, 0] for patch in offsets])
        return offsets, offsets / np.linalg.norm(offsets, axis=2, keepdims=True), normals

    def mean_height(vectors, normals):
        return np.abs((vectors * normals[:, None]).sum(2)).mean(1)

    cost = cdist(adversarial, clean)
    nearest = cost.argmin(1)
    (_, clean_units, clean_normals), (offsets, units, normals) = (
        patches(clean),
        patches(adversarial),
    )
    bend = mean_height(units, clean_normals[nearest])
    return {
        "cd": (cost.min(1) ** 2).mean(),
        "hd": cost.min(1).max() ** 2,
        "l2": np.linalg.norm(adversarial - clean),
        "gr": mean_height(offsets, normals).max(),
        "curv": ((bend - mean_height(clean_units, clean_normals)[nearest]) ** 2).mean(),
        "emd": cost[linear_sum_assignment(cost)].mean(),
    }


@pytest.fixture
def pair():
    clean = data.procedural_shapes(3, 300).points
    return clean, clean + 0.03 * torch.randn_like(clean)


def test_the_six_match_numpy(device, pair, monkeypatch):
    monkeypatch.setattr(metrics.paper, "_POINTS_AT_ONCE", 600)
    got = metrics.imperceptibility(*(clouds.to(device) for clouds in pair))
    for cloud in range(3):
        expected = by_numpy(*(clouds[cloud].double().numpy() for clouds in pair))
        assert {k: float(v[cloud]) for k, v in got.items()} == pytest.approx(expected, rel=1e-4)


def test_an_unchanged_cloud_scores_zero_but_for_gr(pair):
    got = metrics.imperceptibility(pair[0][0], pair[0][0])
    assert {name for name, value in got.items() if value != 0} == {"gr"}


def test_a_nan_cloud_is_never_a_match(pair):
    pair[1][1, 7, 0] = torch.nan
    for values in metrics.imperceptibility(*pair).values():
        assert values.isnan().tolist() == [False, True, False]


def test_sizes_that_do_not_suit(pair):
    with pytest.raises(InputError, match="clean's 300 points, got 299"):
        metrics.imperceptibility(pair[0], pair[1][:, 1:])
    with pytest.raises(InputError, match="from 17 to 65536 points per cloud, got 16"):
        metrics.imperceptibility(pair[0][:, :16], pair[1][:, :16])
