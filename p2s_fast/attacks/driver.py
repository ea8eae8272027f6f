"""Runs any attack: chooses the clouds, searches, and has the plain victim judge the result."""

from dataclasses import dataclass

import torch
from torch import Tensor

from p2s_fast import victims
from p2s_fast.attacks.goal import SUCCESS_MARGIN, shortfall
from p2s_fast.attacks.method import Method
from p2s_fast.attacks.search import search
from p2s_fast.attacks.task import Task
from p2s_fast.errors import InputError
from p2s_fast.victims import Victim

__all__ = ["Progress", "Result", "Task", "attack"]


@dataclass(frozen=True)
class Result:
    points: Tensor  # [B, N, 3]; the clean cloud, untouched, wherever there is no success
    attacked: Tensor  # the victim had the cloud right, and its label is not its target
    success: Tensor
    predicted: Tensor  # the victim's class for `points`
    clean_predicted: Tensor


class Progress:
    """Told how an attack advances. This one does nothing."""

    def begin(self, clouds: int, correct: int, attacked: int) -> None:
        """The clean clouds have been classified."""

    def advance(self, finished: int) -> None:
        """So many more of the attacked clouds are finished."""


def attack(method: Method, victim: Victim, task: Task, progress: Progress) -> Result:
    targeted = task.targets is not None

    def classify(points: Tensor) -> Tensor:
        # On copies, since a victim may change its input in place.
        batches = points.split(task.batch_size)
        return torch.cat([victims.logits_of(victim, batch.clone()) for batch in batches])

    with victims.borrowed(victim, task.points[: task.batch_size].clone()):
        clean_logits = classify(task.points)
        task.check_range(clean_logits.shape[1])
        if clean_logits.isnan().any():
            raise InputError("the victim must give numbers for the clean clouds, but gave NaN")
        clean_predicted = clean_logits.argmax(1)
        correct = clean_predicted == task.labels
        attacked = correct & (task.classes != task.labels) if targeted else correct
        clouds = attacked.nonzero().flatten().tolist()
        progress.begin(len(correct), int(correct.sum()), len(clouds))

        points = search(method, victims.fast_form(victim), task, clouds, progress.advance)
        logits = classify(points)

    success = attacked & (shortfall(logits, task.classes, targeted, SUCCESS_MARGIN) < 0)
    return Result(
        points=torch.where(success[:, None, None], points, task.points),
        attacked=attacked,
        success=success,
        predicted=torch.where(success, logits.argmax(1), clean_predicted),
        clean_predicted=clean_predicted,
    )
