"""A model that p2s_fast knows nothing of. Commands take it as `--victim own_model:trained`."""

import torch
from torch import Tensor, nn

from p2s_fast import data


class Attention(nn.Module):
    """A few learned queries attend to the points."""

    def __init__(self, classes: int = 8, width: int = 32, queries: int = 4) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Linear(3, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.queries = nn.Parameter(torch.randn(1, queries, width))
        self.attend = nn.MultiheadAttention(width, 4, batch_first=True)
        self.head = nn.Sequential(nn.Flatten(), nn.ReLU(), nn.Linear(queries * width, classes))

    def forward(self, points: Tensor) -> Tensor:
        features = self.embed(3 * points)
        queries = self.queries.expand(len(points), -1, -1)
        return self.head(self.attend(queries, features, features)[0])


def trained() -> nn.Module:
    """Yours would load a checkpoint. This one learns the procedural shapes in a few seconds."""
    torch.manual_seed(0)
    model, shapes = Attention(), data.procedural_shapes(512, 128, seed=1)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for rows in torch.randint(512, (200, 16)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(shapes.points[rows]), shapes.labels[rows]).backward()
        optimiser.step()
    return model
