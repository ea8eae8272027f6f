"""What an attack asks of a field."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

# Queries [B, M, 3] to offsets [B, M, 3].
FittedField = Callable[[Tensor], Tensor]


class Field(Protocol):
    def fit(self, clean: Tensor) -> FittedField:
        """The field of these clouds [B, N, 3], as a new object."""
        ...


@dataclass(frozen=True, eq=False)
class PerCloud(ABC):
    """A fitted field whose tensors each have a row per cloud, and are all that it knows of them.

    An attack can then change its clouds in place, which lets a GPU keep its graph.
    """

    @abstractmethod
    def __call__(self, query: Tensor) -> Tensor: ...

    def fused(self) -> dict[str, Any]:
        """The arguments with which `ops.p2s_step` computes this field itself, if it can."""
        return {}
