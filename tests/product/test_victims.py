import re

import pytest
import safetensors.torch
import torch

from p2s_fast import data, victims
from p2s_fast.errors import InputError
from p2s_fast.training import demo_victim


def used_model(*arguments):
    """Batch norms with statistics of their own, and scales of both signs."""
    model = victims.PointNet(*arguments)
    for part in model.modules():
        if isinstance(part, torch.nn.BatchNorm1d):
            part.running_mean.normal_(0, 0.1)
            part.running_var.uniform_(0.5, 2)
            part.weight.data.normal_()
            part.bias.data.normal_(0, 0.1)
    return model.eval()


@pytest.mark.parametrize("widths", [(), ((8,), ())], ids=["full", "one layer"])
def test_the_fast_form_computes_the_same_function(device, dtype, widths):
    model = used_model(7, *widths).to(device, dtype)
    points = torch.randn(3, 100, 3, dtype=dtype, device=device, requires_grad=True)
    upstream = torch.randn(3, 7).to(points)
    with victims.borrowed(model, points):
        fast = victims.fast_form(model)
        assert fast is not model
        results = [
            (y := form(points), *torch.autograd.grad(y, points, upstream)) for form in (fast, model)
        ]
    torch.testing.assert_close(*results)


def test_a_changed_model_keeps_its_own_form():
    class Doubled(victims.PointNet):
        def forward(self, points):
            return 2 * super().forward(points)

    hooked, extended = used_model(3), used_model(3)
    hooked.output.register_forward_hook(lambda module, inputs, output: -output)
    extended.head.append(torch.nn.Tanh())
    for model in (Doubled(3), hooked, extended):
        assert victims.fast_form(model) is model


@pytest.fixture
def model():
    return used_model(4, (8, 16), (8, 8))


def as_learning3d(state):
    def rename(key):
        group, number, kind, leaf = key.replace("output", "head.2.linear").split(".")
        stems = {"pointwise": ("feature_model.conv", "feature_model.bn"), "head": ("linear", "bn")}
        return f"{stems[group][kind == 'norm']}{int(number) + 1}.{leaf}"

    return {rename(key): value for key, value in state.items()}


@pytest.mark.parametrize(
    "pack",
    [
        lambda state: state,
        as_learning3d,
        lambda state: {"epoch": 3, "model": {f"module.{k}": v for k, v in state.items()}},
        lambda state: {k: v for k, v in state.items() if "tracked" not in k},
    ],
    ids=["bare", "learning3d", "wrapped", "without counters"],
)
def test_torch_checkpoints_load(tmp_path, model, pack):
    torch.save(pack(model.state_dict()), tmp_path / "model.t7")
    points = torch.randn(1, 20, 3)
    assert torch.equal(victims.load(tmp_path / "model.t7")(points), model(points))


def test_saved_weights_load(tmp_path, model):
    victims.save(model, tmp_path / "M.SafeTensors")
    loaded = victims.load(tmp_path / "M.SafeTensors")
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert not loaded.training


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bn1.bias": None}, "learning3d PointNet: missing bn1.bias"),
        ({"feature_model.conv1.weight": None}, "missing feature_model.conv1.weight"),
        ({"stn.weight": torch.ones(1)}, "unexpected stn.weight"),
        ({"feature_model.conv1.weight": torch.ones(8, 6, 1)}, "(wanted [8, 3, 1], got [8, 6, 1])"),
        ({"linear3.bias": torch.ones(4) / 0}, "NaN or infinity in linear3.bias"),
    ],
)
def test_a_checkpoint_that_does_not_fit(tmp_path, model, changes, message):
    state = as_learning3d(model.state_dict()) | changes
    torch.save({key: value for key, value in state.items() if value is not None}, tmp_path / "m.pt")
    with pytest.raises(InputError, match=re.escape(message)):
        victims.load(tmp_path / "m.pt")


def test_pickled_code_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"weight": Trap()}, tmp_path / "m.pt")
    with pytest.raises(InputError, match="could run code"):
        victims.load(tmp_path / "m.pt")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["m.pt", "m.safetensors"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
def test_a_truncated_checkpoint(tmp_path, model, name, kept):
    path = tmp_path / name
    (torch.save if name == "m.pt" else safetensors.torch.save_file)(model.state_dict(), path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match="damaged or in another format"):
        victims.load(path)


def test_a_later_format_is_refused(tmp_path, model):
    path = tmp_path / "m.safetensors"
    safetensors.torch.save_file(model.state_dict(), path, {"p2s_fast_format": "2"})
    with pytest.raises(InputError, match="has format 2"):
        victims.load(path)


def test_the_bundled_victim_knows_its_shapes():
    assert demo_victim.held_out_accuracy(victims.load("demo"), 80) > 0.97


def test_its_training_learns():
    assert demo_victim.held_out_accuracy(demo_victim.train(steps=40, clouds=64), 80) > 0.6


def test_the_third_party_pointnet_predicts_as_published(real_data):
    dataset, model = data.read_dataset(real_data[0], 16), victims.load(real_data[1])
    expected = [35, 30, 0, 0, 4, 14, 0, 33, 37, 18, 0, 37, 28, 13, 33, 35]
    for form in (model, victims.fast_form(model)):
        assert form(dataset.points).argmax(1).tolist() == expected
