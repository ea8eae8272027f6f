"""Trains the demo's PointNet: `python -m p2s_fast.training.demo_victim OUT.safetensors`."""

import sys
from dataclasses import replace

from p2s_fast import data
from p2s_fast.training.recipes import recipe_for
from p2s_fast.training.victim import train_victim

if __name__ == "__main__":
    # The demo attacks shapes of seed 0.
    shapes, test = data.procedural_shapes(4096, seed=1), data.procedural_shapes(800, seed=2)
    recipe = replace(recipe_for("pointnet-small", "quick"), epochs=12)
    print(train_victim("pointnet-small", shapes, sys.argv[1], recipe=recipe, test=test))
