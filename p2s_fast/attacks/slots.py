"""The clouds under attack at one time, with all their state."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

State = dict[str, Tensor]


@dataclass
class Slots:
    """Each tensor has a row per slot. They change in place, as a CUDA graph needs."""

    clean: Tensor
    classes: Tensor  # the label, or the target
    points: Tensor
    taken: Tensor  # steps so far
    best: Tensor  # the success of least l2 so far; until there is one, the clean cloud
    best_norm: Tensor  # inf until there is one
    done: Tensor
    state: State  # the attack's own

    @property
    def found(self) -> Tensor:
        return self.best_norm.isfinite()

    def _common(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "state"}

    def replace(self, places: Tensor, fresh: Slots) -> None:
        for own, new in ((self._common(), fresh._common()), (self.state, fresh.state)):
            for name, tensor in own.items():
                tensor[places] = new[name]

    def select(self, places: Tensor) -> Slots:
        state = {name: tensor[places] for name, tensor in self.state.items()}
        return Slots(
            **{name: tensor[places] for name, tensor in self._common().items()}, state=state
        )
