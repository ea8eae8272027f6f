"""What an attack asks of a field."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor

# Queries [B, M, 3] to offsets [B, M, 3].
FittedField = Callable[[Tensor], Tensor]


class Field(Protocol):
    def fit(self, clean: Tensor) -> FittedField:
        """The field of these clouds [B, N, 3], as a new object."""
        ...
