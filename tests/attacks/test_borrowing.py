"""Any differentiable callable is a victim, and is left as it was found."""

import copy

import pytest
import torch
from torch import nn

from p2s_fast import attacks
from tests.attacks.support import Linear, problem


class Fussy(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.frozen = nn.BatchNorm1d(32), nn.BatchNorm1d(32).eval()
        self.linear = Linear()
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("last_size", torch.zeros(()))

    def forward(self, points):
        self.calls += 1
        self.last_size = points.new_full((), len(points))
        points = nn.functional.dropout(self.frozen(self.norm(points)), 0.9, self.training)
        return self.linear(points), None


WRAPPERS = {
    "module": lambda model: model,
    "lambda": lambda model: lambda points: model(points),
    "method": lambda model: model.forward,
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_mode_buffers_and_gradients_are_left_as_found(device, wrapper):
    _, points, labels = problem(device=device)
    model = Fussy().to(device)
    model.linear.layer.bias.grad = torch.ones(3, device=device)
    before, modes = copy.deepcopy(model), [part.training for part in model.modules()]

    result = attacks.P2S(steps=20)(WRAPPERS[wrapper](model), points, labels, seed=0)

    assert [part.training for part in model.modules()] == modes
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert model.linear.layer.weight.grad is None
    assert model.linear.layer.bias.grad.tolist() == [1, 1, 1]
    assert all(weight.requires_grad for weight in model.parameters())
    assert result.success.all()
    expected = attacks.P2S(steps=20)(before.eval(), points, labels, seed=0)
    torch.testing.assert_close(result.points, expected.points)


def test_the_mode_is_restored_after_an_error():
    _, points, labels = problem()
    model = Fussy()
    with pytest.raises(ValueError, match="labels"):
        attacks.P2S()(model, points, labels + 9)
    assert model.training


def test_a_pending_backward_pass_survives():
    _, points, labels = problem()
    model = Fussy()
    loss = model(points)[0].sum()
    attacks.IFGM()(model, points, labels)
    loss.backward()
    assert model.linear.layer.weight.grad.abs().sum() > 0


def test_a_victim_may_change_its_input_in_place():
    victim, points, labels = problem()
    original = points.clone()
    result = attacks.IFGM()(lambda clouds: victim(clouds.mul_(1.5)), points, labels)
    assert torch.equal(points, original)
    assert result.success.all()
    assert (victim(result.points * 1.5).argmax(1) == 1).all()


@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_context_does_not_matter(context):
    victim, points, labels = problem()
    expected = attacks.P2S(steps=10)(victim, points, labels, seed=0)
    with context():
        result = attacks.P2S(steps=10)(victim, points.clone(), labels.clone(), seed=0)
    assert torch.equal(result.points, expected.points)


def test_tf32_is_off_during_an_attack_and_back_on_after():
    victim, points, labels = problem()
    seen = set()

    def settings():
        return torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32

    torch.set_float32_matmul_precision("high")
    try:
        attacks.IFGM()(lambda clouds: seen.add(settings()) or victim(clouds), points, labels)
        assert settings() == ("high", True)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {("highest", False)}


def test_per_backend_precision_settings_are_restored_too():
    convolutions = torch.backends.cudnn.conv
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        attacks.IFGM()(*problem())
        assert convolutions.fp32_precision == "ieee"
        assert torch.backends.cudnn.rnn.fp32_precision == "tf32"
    finally:
        convolutions.fp32_precision = before
