"""Training victims and fields."""

from p2s_fast.training.field import train_field
from p2s_fast.training.recipes import Recipe, adversary_for, recipe_for
from p2s_fast.training.victim import Outcome, accuracy, train_victim

__all__ = [
    "Outcome",
    "Recipe",
    "accuracy",
    "adversary_for",
    "recipe_for",
    "train_field",
    "train_victim",
]
