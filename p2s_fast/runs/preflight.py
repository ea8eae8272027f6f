"""Getting the victim that a command names, and noticing when it wants its points another way."""

import torch
from torch import nn

from p2s_fast import victims
from p2s_fast.data import Dataset
from p2s_fast.errors import InputError

_SAMPLE = 32
# Accuracy under the first is far too low, and a gain of the second mends it.
_LOW_ACCURACY, _MENDING_GAIN = 0.6, 0.25


def named_victim(
    source: str,
    device: torch.device,
    *,
    channels_first: bool = False,
    swap_yz: bool = False,
    neighbours: int | None = None,
) -> victims.Adapted:
    """A bundled name, a checkpoint's path, or `module:name`."""
    if victims.names_code(source):
        if neighbours is not None:
            raise InputError(f"--neighbours is for a DGCNN checkpoint, got the code {source}")
        victim = victims.imported(source)
    elif channels_first:
        raise InputError(
            f"--channels-first is for a model of your own; {source} needs no such flag"
        )
    else:
        victim = victims.load(source, neighbours=neighbours)
    return victims.Adapted(victim, channels_first=channels_first, swap_yz=swap_yz).to(device)


def axis_advice(victim: victims.Adapted, dataset: Dataset, device: torch.device) -> str | None:
    """Says so if the victim is mostly wrong on a sample, and mostly right with y and z swapped."""
    stride = max(1, len(dataset.labels) // _SAMPLE)
    points, labels = (x[::stride][:_SAMPLE].to(device) for x in (dataset.points, dataset.labels))

    def accuracy(model: nn.Module) -> float:
        with torch.no_grad(), victims.borrowed(model, points):
            form = victims.fast_form(model)
            logits = torch.cat([victims.logits_of(form, part.clone()) for part in points.split(4)])
        return float((logits.argmax(1) == labels).float().mean())

    try:
        as_given = accuracy(victim)
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or isinstance(
            victim.victim, victims.Classifier
        ):
            raise
        size, flagged = points.shape[1], victim.settings["channels_first"]
        shape, other = f"[B, {size}, 3]", "[B, 3, N], add"
        if flagged:
            shape, other = f"[B, 3, {size}]", "[B, N, 3], drop"
        raise InputError(
            f"the victim failed on points of shape {shape}: {str(error).splitlines()[0]}. If it "
            f"takes {other} --channels-first"
        ) from error
    if as_given >= _LOW_ACCURACY:
        return None
    swapped = accuracy(victims.Adapted(victim, swap_yz=True))
    if swapped < as_given + _MENDING_GAIN:
        return None
    return (
        f"on {len(labels)} clouds the victim's accuracy is {as_given:.0%}, but {swapped:.0%} "
        f"with y and z swapped, so it expects another up axis: "
        f"{'drop' if victim.settings['swap_yz'] else 'add'} --swap-yz"
    )
