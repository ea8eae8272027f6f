"""The attack loop: step all slots, and now and then refill those that have finished."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from p2s_fast.attacks.goal import SEARCH_MARGIN, shortfall
from p2s_fast.attacks.graph import Replayed
from p2s_fast.attacks.method import Method, fused_width
from p2s_fast.attacks.slots import Slots
from p2s_fast.attacks.task import Task
from p2s_fast.errors import InputError
from p2s_fast.fields import FittedField
from p2s_fast.victims import Victim, logits_of

# Looking stalls a GPU. It costs a CPU nothing, which therefore looks after every step.
_GPU_STEPS_PER_LOOK = 8


def _on_gpu(points: Tensor) -> bool:
    return points.is_cuda


def search(
    method: Method, victim: Victim, task: Task, clouds: list[int], report: Callable[[int], None]
) -> Tensor:
    """All the task's clouds, those in `clouds` replaced by their best success."""
    results = task.points.clone(memory_format=torch.contiguous_format)
    if not clouds:
        return results
    active, waiting = clouds[: task.batch_size], clouds[task.batch_size :]
    slots = start(method, task, active)
    on_gpu = _on_gpu(results)
    step: Callable[[], None] | None = None
    while active:
        if step is None:
            field = None if method.field is None else method.field.fit(slots.clean)
            # Any other field holds something of its own, which a refill would leave stale.
            follows_slots = field is None or fused_width(field, slots.clean) is not None
            step = partial(advance, method, victim, slots, field, task.targets is not None)
            if on_gpu and follows_slots:
                step = Replayed(step, results.device)
        for _ in range(_GPU_STEPS_PER_LOOK if on_gpu else 1):
            step()

        done = slots.done.tolist()
        ended = [place for place, cloud in enumerate(active) if done[place] and cloud >= 0]
        if not ended:
            continue
        results[[active[place] for place in ended]] = slots.best[ended]
        report(len(ended))
        entering, waiting = waiting[: len(ended)], waiting[len(ended) :]
        for number, place in enumerate(ended):
            active[place] = entering[number] if number < len(entering) else -1
        if entering:
            places = torch.tensor(ended[: len(entering)], device=results.device)
            slots.replace(places, start(method, task, entering))
            step = step if follows_slots else None

        # Idle slots cost victim passes, but dropping them costs a GPU a new graph.
        busy = [place for place, cloud in enumerate(active) if cloud >= 0]
        if len(busy) <= (len(active) // 4 if on_gpu else len(active) - 1):
            slots = slots.select(torch.tensor(busy, dtype=torch.int64, device=results.device))
            active, step = [active[place] for place in busy], None
    return results


def start(method: Method, task: Task, clouds: list[int]) -> Slots:
    clean = task.points[clouds].contiguous()
    noisy = clean + method.start_noise * task.noise(clouds)
    classes = task.classes[clouds]
    return Slots(
        clean=clean,
        classes=classes,
        # A move of rate zero only clips: the start, too, keeps to the budget.
        points=method.move(noisy, clean, torch.zeros_like(clean), rate=0).points,
        taken=torch.zeros_like(classes),
        best=clean.clone(),
        best_norm=clean.new_full((len(clouds),), torch.inf),
        done=torch.zeros_like(classes, dtype=torch.bool),
        state=method.start(clean),
    )


def advance(
    method: Method, victim: Victim, slots: Slots, field: FittedField | None, targeted: bool
) -> None:
    """One step of every slot, never waiting for the host. The victim runs before any change."""
    with torch.enable_grad():
        points = slots.points.detach().requires_grad_()
        logits = logits_of(victim, points.clone())
        missing = shortfall(logits, slots.classes, targeted, SEARCH_MARGIN)
        gradient = None
        if missing.requires_grad:
            # Summed, so that no cloud's gradient depends on the size of the batch.
            (gradient,) = torch.autograd.grad(missing.clamp(min=0).sum(), points, allow_unused=True)
    if gradient is None:
        raise InputError(
            "the victim must be differentiable, but its logits are detached from the points"
        )

    fooled = missing < 0
    norm = (slots.points - slots.clean).norm(dim=(1, 2))
    better = fooled & (norm < slots.best_norm) & ~slots.done
    torch.where(better[:, None, None], slots.points, slots.best, out=slots.best)
    torch.where(better, norm, slots.best_norm, out=slots.best_norm)
    slots.done |= method.finished(slots)

    moved, state = method.step(slots, gradient, fooled, field)
    slots.points.copy_(moved)
    for name, tensor in state.items():
        slots.state[name].copy_(tensor)
    slots.taken += 1
