"""That the benchmarks run and compare like with like. No time is asserted."""

import pytest
import torch

from benchmarks import attack, kernels, timing


def test_every_op_agrees_with_a_peer():
    rows = list(kernels.rows(torch.device("cpu"), batch=2, size=64, slow_peers=False, budget=0))
    assert {row.workload for row in rows if row.seconds and row.name != timing.OURS} == {
        row.workload for row in rows
    }
    assert [row for row in rows if row.note.startswith("DISAGREES")] == []


def test_a_peer_that_disagrees_is_named():
    rows = timing.compare("sum", lambda: torch.ones(3), {"wrong": lambda: torch.zeros(3)}, 0)
    assert list(rows)[1].note.startswith("DISAGREES")


def test_the_attack_runs_beside_its_plain_form():
    ours, *plain = attack.rows(torch.device("cpu"), clouds=1, steps=2)
    assert len(plain) == 2
    assert [row.ratio for row in plain] == pytest.approx([r.seconds / ours.seconds for r in plain])
