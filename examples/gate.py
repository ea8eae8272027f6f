"""A gate for CI: the exit status is 4 if the model's robust accuracy is under the threshold."""

import sys

import numpy as np

from p2s_fast import cli, data

shapes = data.procedural_shapes(16, 128, seed=2)
np.savez("shapes.npz", points=shapes.points, labels=shapes.labels)
command = "gate shapes.npz --victim own_model:trained --distance l2 --budget 0.03 --fail-under 0.5"
sys.exit(cli.main(command.split()))
