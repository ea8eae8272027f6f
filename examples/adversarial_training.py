"""Adversarial training in a loop of your own: one more line for each minibatch."""

import torch
from own_model import trained
from torch.nn.functional import cross_entropy

from p2s_fast import attacks, data

train, test = data.procedural_shapes(512, 128, seed=1), data.procedural_shapes(128, 128, seed=2)
model, attack = trained(), attacks.PGD(budget=0.06, norm="linf", steps=3)


def robust_accuracy() -> float:
    stronger = attacks.PGD(budget=0.06, norm="linf", steps=20)
    predicted = model(stronger.perturb(model, test.points, test.labels)).argmax(1)
    return float((predicted == test.labels).float().mean())


print(f"Robust accuracy before: {robust_accuracy():.2f}")
optimiser = torch.optim.Adam(model.parameters(), 0.003)
for rows in torch.randint(512, (200, 16)):
    points = attack.perturb(model, train.points[rows], train.labels[rows])
    optimiser.zero_grad()
    cross_entropy(model(points), train.labels[rows]).backward()
    optimiser.step()
print(f"Robust accuracy after: {robust_accuracy():.2f}")
