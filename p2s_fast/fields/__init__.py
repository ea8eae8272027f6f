"""Point-to-surface fields: at any query, an offset towards a clean cloud's surface."""

from p2s_fast.fields.base import Field, FittedField
from p2s_fast.fields.mean_shift import FittedMeanShift, MeanShift

__all__ = ["Field", "FittedField", "FittedMeanShift", "MeanShift"]
