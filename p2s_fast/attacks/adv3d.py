"""3d-Adv's perturbation attack (Xiang et al., CVPR 2019)."""

from dataclasses import dataclass

from p2s_fast.attacks.penalised import Penalised


@dataclass(frozen=True, kw_only=True)
class Adv3D(Penalised):
    """The hinge plus λ times the l2 distance: ten rounds of 500 steps, with λ from 0 to 80."""
