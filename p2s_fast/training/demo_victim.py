"""Trains the demo's PointNet: `python -m p2s_fast.training.demo_victim OUT.safetensors`."""

import argparse
import json
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy
from tqdm import trange

from p2s_fast import data, victims

_BATCH_SIZE = 32
_TRAINING_SEED, _TEST_SEED = 1, 2  # The demo attacks shapes of seed 0.


def train(steps: int = 1500, clouds: int = 4096) -> victims.PointNet:
    """Adam on a one-cycle schedule, with 256 to 1,024 points per cloud and a little jitter."""
    shapes = data.procedural_shapes(clouds, seed=_TRAINING_SEED)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = victims.PointNet(len(data.SHAPE_NAMES), (32, 64, 256), (128,))
        optimiser = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
        for _ in trange(steps, disable=None):
            batch = torch.randint(clouds, (_BATCH_SIZE,))
            points = shapes.points[batch, : 256 << int(torch.randint(3, ()))]
            logits = model(points + 0.003 * torch.randn_like(points))
            optimiser.zero_grad()
            cross_entropy(logits, shapes.labels[batch], label_smoothing=0.05).backward()
            optimiser.step()
            schedule.step()
    return model.eval()


@torch.no_grad()
def held_out_accuracy(model: victims.PointNet, clouds: int = 800) -> float:
    shapes = data.procedural_shapes(clouds, seed=_TEST_SEED)
    predicted = torch.cat([model(batch).argmax(1) for batch in shapes.points.split(_BATCH_SIZE)])
    return float((predicted == shapes.labels).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    if out.exists():
        parser.error(f"{out} exists already")
    model = train()
    accuracy = f"{held_out_accuracy(model):.4f}"
    victims.save(model, out, {"classes": json.dumps(data.SHAPE_NAMES), "accuracy": accuracy})
    print(f"accuracy on held-out shapes: {accuracy}")


if __name__ == "__main__":
    main()
