"""Training victims."""

from p2s_fast.training.recipes import Recipe, recipe_for
from p2s_fast.training.victim import Outcome, accuracy, train_victim

__all__ = ["Outcome", "Recipe", "accuracy", "recipe_for", "train_victim"]
