"""One attack on one dataset, measured."""

import dataclasses
import time
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from p2s_fast import attacks, metrics
from p2s_fast.data import Dataset
from p2s_fast.errors import InputError


@dataclass(frozen=True)
class Summary:
    clouds: int
    correct: int
    attacked: int
    succeeded: int
    clean_accuracy: float
    success_rate: float | None  # of the attacked clouds
    means: dict[str, float | None]  # unscaled, over the successes
    seconds: float


@dataclass(frozen=True)
class Run:
    """All tensors are on the CPU."""

    dataset: Dataset
    targets: Tensor | None
    result: attacks.Result
    measures: dict[str, Tensor]  # `imperceptibility`, each [S]; NaN without a success
    settings: dict[str, Any]
    seconds: float

    @property
    def summary(self) -> Summary:
        success, clouds = self.result.success, len(self.dataset.labels)
        correct = int((self.result.clean_predicted == self.dataset.labels).sum())
        attacked, succeeded = int(self.result.attacked.sum()), int(success.sum())
        means = {
            name: float(values[success].double().mean()) if succeeded else None
            for name, values in self.measures.items()
        }
        rate = succeeded / attacked if attacked else None
        return Summary(
            clouds, correct, attacked, succeeded, correct / clouds, rate, means, self.seconds
        )


def attack_dataset(
    attack: attacks.Attack,
    victim: nn.Module,
    dataset: Dataset,
    device: torch.device,
    *,
    target: int | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    progress: attacks.Progress | None = None,
) -> Run:
    """Attacks and measures every cloud. The victim must be on `device`."""
    started = time.perf_counter()
    clean = dataset.points.to(device)
    # A size that cannot be measured is refused before the attack, not after it.
    size = clean.shape[1]
    if reasons := metrics.undefined(size, size):
        raise InputError(
            f"clouds of {size} points cannot be measured: {next(iter(reasons.values()))}"
        )
    if target is not None and not 0 <= target < 2**63:
        raise InputError(f"the target must be the number of a class, got {target}")
    targets = None if target is None else torch.full_like(dataset.labels, target)
    result = attack(
        victim, clean, dataset.labels, targets, seed=seed, batch_size=batch_size, progress=progress
    )
    measures = _measure(clean, result)
    result = attacks.Result(**{name: tensor.cpu() for name, tensor in vars(result).items()})
    settings = {
        "attack": _describe(attack),
        "target": target,
        "seed": seed,
        "batch_size": batch_size,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "success_margin": attacks.SUCCESS_MARGIN,
    }
    return Run(dataset, targets, result, measures, settings, time.perf_counter() - started)


def _measure(clean: Tensor, result: attacks.Result) -> dict[str, Tensor]:
    before, after = clean[result.success], result.points[result.success]
    found = metrics.imperceptibility(before, after)
    blank = clean.new_full(result.success.shape, torch.nan)
    return {
        name: blank.masked_scatter(result.success, values).cpu() for name, values in found.items()
    }


def _describe(value: Any) -> Any:
    """Settings as JSON can hold them."""
    if dataclasses.is_dataclass(value):
        settings = {f.name: _describe(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return {"name": type(value).__name__, **settings}
    return value if isinstance(value, bool | int | float | str | None) else repr(value)
