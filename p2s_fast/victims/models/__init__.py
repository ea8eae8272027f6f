"""The built-in classifiers, in their plain forms."""

from p2s_fast.victims.models.base import Classifier
from p2s_fast.victims.models.catalogue import ARCHITECTURES, build, from_description
from p2s_fast.victims.models.dgcnn import DGCNN
from p2s_fast.victims.models.pointconv import PointConv
from p2s_fast.victims.models.pointnet import PointNet
from p2s_fast.victims.models.pointnet2 import PointNet2

__all__ = [
    "ARCHITECTURES",
    "DGCNN",
    "Classifier",
    "PointConv",
    "PointNet",
    "PointNet2",
    "build",
    "from_description",
]
