"""Our own weights in files, and files that hold none."""

import json

import pytest
import safetensors.torch
import torch

from p2s_fast import victims
from p2s_fast.errors import InputError
from tests.victims.support import small_pointnet, used


@pytest.fixture
def model():
    return small_pointnet()


@pytest.mark.parametrize(
    ("precision", "error"), [("float32", 0), ("float16", 2**-11), ("int8", 0.501 / 127)]
)
def test_saved_weights_load(tmp_path, model, precision, error):
    model.class_names, path = ["a", "=b", "é", "d"], tmp_path / "M.SafeTensors"
    victims.save(model, path, {"accuracy": 0.5}, precision)
    loaded = victims.load(path)
    for got, wanted in zip(*(m.state_dict().values() for m in (loaded, model)), strict=True):
        torch.testing.assert_close(got, wanted, rtol=0, atol=error * float(wanted.abs().max()))
    assert (loaded.class_names, loaded.training) == (model.class_names, False)
    with safetensors.safe_open(path, "pt") as file:
        assert file.get_tensor("output.weight").dtype == getattr(torch, precision)
        assert json.loads(file.metadata()["architecture"])["point_widths"] == [8, 16]


def test_our_own_state_dict_keeps_the_settings_that_shapes_do_not_tell(tmp_path):
    model, points = used(victims.DGCNN(3, neighbours=7)), torch.rand(1, 30, 3)
    torch.save({"model": model.state_dict()}, tmp_path / "m.pt")
    assert torch.equal(victims.load(tmp_path / "m.pt")(points), model(points))


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"model": "Later", "classes": 4}, "describes no model that this p2s_fast has"),
        ({"model": "PointNet", "classes": 10**9}, "p2s_fast PointNet: missing pointwise.2"),
    ],
)
def test_a_description_that_does_not_fit(tmp_path, model, description, message):
    model.description = description
    victims.save(model, tmp_path / "m.safetensors")
    with pytest.raises(InputError, match=message):
        victims.load(tmp_path / "m.safetensors")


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
