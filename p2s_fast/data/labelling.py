"""Brings a dataset's labels into a victim's order of classes."""

from dataclasses import replace

import numpy as np

from p2s_fast.data.collection import Collection
from p2s_fast.errors import InputError

# Public checkpoints do not name their classes, which are in alphabetical order.
_MODELNET40 = (
    "airplane bathtub bed bench bookshelf bottle bowl car chair cone cup curtain desk door dresser "
    "flower_pot glass_box guitar keyboard lamp laptop mantel monitor night_stand person piano "
    "plant radio range_hood sink sofa stairs stool table tent toilet tv_stand vase wardrobe xbox"
)
_SHAPENET_PART = (
    "airplane bag cap car chair earphone guitar knife lamp laptop motorbike mug pistol rocket "
    "skateboard table"
)
_USUAL = {len(names): names for names in (_MODELNET40.split(), _SHAPENET_PART.split())}


def for_victim(collection: Collection, count: int, names: list[str] | None) -> Collection:
    """For a victim of `count` classes, which may have `names`. Names count for more than order."""
    own, labels = collection.classes, collection.labels
    if labels is None or own is None:
        return replace(collection, classes=names or own)
    if names is None and not collection.order_is_known and len(own) != count:
        names = _USUAL.get(count)
    places = {name.lower(): place for place, name in enumerate(names or ())}
    mapping = np.array([places.get(name.lower(), -1) for name in own])
    used = labels if collection.targets is None else np.concatenate([labels, collection.targets])
    if 0 <= used.min() <= used.max() < len(own) and (mapping[used] >= 0).all():
        targets = None if collection.targets is None else mapping[collection.targets]
        return replace(collection, labels=mapping[labels], targets=targets, classes=names)
    if not collection.order_is_known and len(own) != count:
        raise InputError(
            f"the {len(own)} folders in {collection.path}, such as {own[mapping.argmin()]}, cannot "
            f"be matched with the victim's {count} classes; list those in order in classes.txt "
            "there, or pass --ignore-labels"
        )
    return collection
