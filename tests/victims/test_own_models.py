"""`p2s attack` on a model that the user names by its code, and on clouds with another axis up."""

import sys

import numpy as np
import pytest

from p2s_fast import data
from p2s_fast.cli import main

OWN_CODE = """
import torch
from p2s_fast import victims

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.inner = torch.nn.Conv1d(3, 3, 1, bias=False), victims.load("demo")
        self.first.weight.data = torch.eye(3)[..., None]

    def forward(self, x):
        return self.inner(self.first(x).mT), "not logits"

def make():
    return Net()

model, number = Net(), 3

def classify(points):
    return model(points.mT)
"""


@pytest.fixture
def attack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    monkeypatch.delitem(sys.modules, "own_code", raising=False)
    (tmp_path / "own_code.py").write_text(OWN_CODE)
    shapes = data.procedural_shapes(8, 256)
    np.savez("y_up.npz", points=shapes.points, labels=shapes.labels)
    np.savez("z_up.npz", points=shapes.points[..., [0, 2, 1]], labels=shapes.labels)
    common = ["--attack=ifgm", "--steps=3", "--device=cpu", "--out=run"]
    return lambda *options: main(["attack", *options, *common])


@pytest.mark.parametrize(
    "name", ["make --channels-first", "Net --channels-first", "model --channels-first", "classify"]
)
def test_a_model_of_the_users_own(attack, capsys, name):
    assert attack("y_up.npz", *f"--victim=own_code:{name}".split()) == 0
    said = capsys.readouterr()
    assert "(8 of 8 clouds)" in said.out
    assert said.err == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("own_code:make", "If it takes [B, 3, N], add --channels-first"),
        ("own_code:absent", "own_code:absent could not be imported: module 'own_code' has no"),
        ("no_such_module:f", "No module named 'no_such_module'"),
        ("own_code:number", "must be a model, or make one if called with no arguments, got 3"),
        ("demo --channels-first", "demo needs no such flag"),
    ],
)
def test_a_victim_that_cannot_be_used(attack, capsys, options, message):
    assert attack("y_up.npz", *f"--victim={options}".split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "advice"), [(["z_up.npz"], "add"), (["y_up.npz", "--swap-yz"], "drop")]
)
def test_a_wrong_up_axis_is_named(attack, capsys, options, advice):
    assert attack(*options, "--victim=demo") == 0
    assert (
        f"100% with y and z swapped, so it expects another up axis: {advice} --swap-yz"
        in capsys.readouterr().err
    )


def test_a_swapped_run_stays_in_the_users_coordinates(attack, capsys):
    assert attack("z_up.npz", "--victim=demo", "--swap-yz") == 0
    assert "(8 of 8 clouds)" in capsys.readouterr().out
    result = np.load("run/result.npz")
    np.testing.assert_array_equal(result["clean"], np.load("z_up.npz")["points"])
    assert result["success"].any()
    assert np.abs(result["adversarial"] - result["clean"]).mean() < 0.05
