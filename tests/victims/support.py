import torch

from p2s_fast import data, victims


def used(model):
    """Batch norms with statistics of their own, and scales of both signs."""
    for part in model.modules():
        if isinstance(part, torch.nn.BatchNorm1d):
            part.running_mean.normal_(0, 0.1)
            part.running_var.uniform_(0.2, 0.6)
            part.weight.data.normal_()
            part.bias.data.normal_(0.3, 0.1)
        elif isinstance(part, torch.nn.Linear) and not part.weight.any():
            part.weight.data.normal_(0, 0.003)
    return model.eval()


def small_pointnet():
    return used(victims.PointNet(4, (8, 16), (8, 8)))


def clouds_for(model, count=2):
    return data.procedural_shapes(count, max(model.least_points, 70)).points


def with_gradient(form, points):
    points = points.detach().requires_grad_()
    logits = form(points)
    upstream = torch.arange(logits.numel()).view(logits.shape).sin().to(logits)
    return logits, *torch.autograd.grad(logits, points, upstream)
