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
def test_each_describes_itself_and_knows_a_cone_and_a_table(name):
    model, shapes = victims.load(MODELNET[name]), data.procedural_shapes(4)
    assert model.description == victims.build(name, 40).description
    predicted = [model.class_names[label] for label in model(shapes.points[2:]).argmax(1)]
    assert predicted == shapes.classes[2:4] == ["cone", "table"]
    with safetensors.safe_open(MODELNET[name], "pt") as file:
        assert "ModelNet's terms" in json.loads(file.metadata()["credit"])


@pytest.mark.parametrize("name", MODELNET)
def test_each_classifies_modelnet40_alike_in_both_forms(real_data, name):
    model, dataset = victims.load(MODELNET[name]), data.read_dataset(real_data[0], 48)
    with torch.no_grad():
        plain, fast = (form(dataset.points[:4]) for form in (model, victims.fast_form(model)))
    torch.testing.assert_close(fast, plain, rtol=0, atol=0.02)
    assert training.accuracy(model, dataset.points, dataset.labels) > 0.75
