"""Victims that are random, jumpy, defended, or give broken gradients."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from p2s_fast import attacks, data, defenses, victims
from tests.attacks.support import problem

SMALL_STEPS = attacks.IFGM(step_size=0.002, steps=1000)


def test_a_random_victim_is_judged_over_draws_and_the_user_is_told():
    victim, points, labels = problem(20)

    def noisy(clouds):
        return victim(clouds) + 0.2 * torch.randn(len(clouds), 3)

    with pytest.warns(attacks.VictimWarning, match="random, so a success .* all of 16 draws"):
        first, second = (SMALL_STEPS(noisy, points, labels, seed=0) for _ in range(2))
    assert first.success.all()
    assert torch.equal(first.points, second.points)
    assert (noisy(first.points.repeat(50, 1, 1)).argmax(1) != 0).float().mean() > 0.95


def test_a_success_that_rests_on_a_tie_is_made_to_last():
    victim, points, labels = problem(20)
    points[:, 0, 0] = victim.layer.weight.data[:, 0] = 0

    def jumpy(clouds):  # The label gains wherever that coordinate is not exactly zero.
        return victim(clouds) + (clouds[:, 0, :1] != 0) * torch.tensor([0.1, 0, 0])

    result = attacks.IFGM(step_size=0.002, steps=1000, start_noise=0)(jumpy, points, labels)
    assert result.success.all()
    assert (jumpy(result.points + 1e-6 * torch.randn_like(points)).argmax(1) != 0).all()


def test_probabilities_are_attacked_as_their_logits():
    victim, points, labels = problem(bias=(25.0, 0.0, -30.0))
    expected = attacks.IFGM(budget=4)(victim, points, labels, seed=0)
    result = attacks.IFGM(budget=4)(lambda x: victim(x).softmax(1), points, labels, seed=0)
    assert result.success.all()
    torch.testing.assert_close(result.points, expected.points)


@pytest.mark.parametrize(
    ("spoil", "fault", "word"),
    [
        (lambda x: (x * 100).round() / 100, attacks.Fault.ZERO_GRADIENT, "zero"),
        (lambda x: x + (x - x).sqrt(), attacks.Fault.NAN_GRADIENT, "NaN"),
    ],
)
def test_a_broken_gradient_is_named(spoil, fault, word):
    victim, points, labels = problem()
    with pytest.warns(attacks.VictimWarning, match=f"gradient was {word}.* on 6 clouds"):
        result = attacks.P2SMin(steps=5)(lambda x: victim(spoil(x)), points, labels)
    assert (result.fault == fault).all()
    assert torch.equal(result.points, points)


def test_nan_at_some_points_does_not_stop_the_others():
    victim, points, labels = problem()
    result = attacks.IFGM()(lambda x: victim(x) + (x - x)[:, 0].sqrt(), points, labels)
    assert result.success.all()
    assert not result.fault.any()


def test_sor_is_the_published_rule_on_a_ragged_batch(device):
    points, lengths = (
        torch.randn(3, 200, 3, device=device),
        torch.tensor([200, 90, 3], device=device),
    )
    points[1, 90:] = torch.nan
    kept, counts = defenses.SOR()(points, lengths)
    for cloud, length, got, count in zip(points.cpu(), lengths, kept.cpu(), counts, strict=True):
        cloud = cloud[:length].numpy()
        spread = np.square(KDTree(cloud).query(cloud, [2, 3])[0]).mean(1)
        expected = cloud[spread <= spread.mean() + 1.1 * spread.std(ddof=1)]
        assert got[:count].tolist() == expected.tolist()
        assert got.isfinite().all()


def test_srs_drops_so_many_real_points_evenly(device):
    points = torch.arange(10.0, device=device)[:, None].expand(2000, 10, 3)
    kept, counts = defenses.SRS(3)(points, torch.full([2000], 6, device=device))
    assert (counts == 3).all()
    assert (kept[:, :3, 0].diff() > 0).all()
    shares = kept[:, :3, 0].histc(10, 0, 10) / 2000
    assert shares.tolist() == pytest.approx([0.5] * 6 + [0] * 4, abs=0.04)


@pytest.mark.parametrize("name", ["pointnet", "dgcnn"])
def test_a_victim_behind_sor_sees_just_the_points_that_stay(name):
    victim, points = victims.load(name), data.procedural_shapes(2, 128).points
    alone = [victim(one[None, :n]) for one, n in zip(*defenses.SOR()(points), strict=True)]
    defended = victims.fast_form(defenses.Defended(victim, defenses.SOR()))
    torch.testing.assert_close(defended(points), torch.cat(alone), rtol=0, atol=0.01)


@pytest.mark.filterwarnings("ignore::p2s_fast.attacks.VictimWarning")
@pytest.mark.parametrize("defense", [defenses.SOR(), defenses.SRS(100)], ids=str)
def test_attacking_through_a_defence(defense):
    shapes, victim = (
        data.procedural_shapes(4, 256),
        defenses.Defended(victims.load("demo"), defense),
    )
    result = attacks.P2SMin(steps=60)(victim, shapes.points, shapes.labels, seed=0)
    assert result.success.sum() == result.attacked.sum() > 2
    fresh = torch.stack([victim(result.points).argmax(1) for _ in range(10)])
    assert (fresh != shapes.labels).float().mean() > 0.85
