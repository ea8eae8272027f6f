"""The call that all attacks share."""

from dataclasses import dataclass

import torch
from torch import Tensor

from p2s_fast.attacks import driver
from p2s_fast.attacks.method import Method
from p2s_fast.victims import Victim


@dataclass(frozen=True, kw_only=True)
class Attack(Method):
    def __call__(
        self,
        victim: Victim,
        points: Tensor,
        labels: Tensor,
        targets: Tensor | None = None,
        *,
        seed: int | None = None,
        first_index: int = 0,
        batch_size: int | None = None,
        progress: driver.Progress | None = None,
    ) -> driver.Result:
        """Attacks each cloud of `points` [B, N, 3] that the victim classifies as its label.

        With `targets` [B], success means that class. A cloud's random start depends only on `seed`
        and its index, counted from `first_index`; without a seed it follows torch's generator.
        `batch_size` clouds are attacked at a time.
        """
        with torch.inference_mode(False), torch.no_grad():
            task = driver.Task.checked(points, labels, targets, seed, first_index, batch_size)
            return driver.attack(self, victim, task, progress or driver.Progress())
