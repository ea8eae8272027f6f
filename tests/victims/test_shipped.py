"""The weights that we trained."""

import json
from pathlib import Path

import pytest
import safetensors
import torch

from p2s_fast import data, training, victims

PACKAGED = Path(victims.__file__).parent / "weights"
MODELNET = {
    "pointnet": PACKAGED / "pointnet.safetensors",
    "dgcnn": PACKAGED / "dgcnn.safetensors",
    "pointconv": Path(__file__).parents[2] / "weights" / "pointconv.safetensors",
}


def test_the_demos_victim_knows_new_shapes():
    shapes = data.procedural_shapes(80, seed=5)
    assert training.accuracy(victims.load("demo"), shapes.points, shapes.labels) > 0.97


@pytest.mark.parametrize("name", MODELNET)
def test_each_describes_itself_and_knows_a_chair(name):
    model, shapes = victims.load(MODELNET[name]), data.procedural_shapes(1)
    assert model.description == victims.build(name, 40).description
    assert model.class_names[model(shapes.points).argmax()] == shapes.classes[0] == "chair"
    with safetensors.safe_open(MODELNET[name], "pt") as file:
        assert "ModelNet's terms" in json.loads(file.metadata()["credit"])


@pytest.mark.parametrize("name", MODELNET)
def test_each_classifies_modelnet40_alike_in_both_forms(real_data, name):
    model, dataset = victims.load(MODELNET[name]), data.read_dataset(real_data[0], 16)
    with torch.no_grad():
        plain, fast = (
            torch.cat([form(cloud[None]).argmax(1) for cloud in dataset.points])
            for form in (model, victims.fast_form(model))
        )
    assert torch.equal(fast, plain)
    assert (plain == dataset.labels).sum() >= 12
