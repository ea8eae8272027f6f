"""The built-in victims' own functions, arranged to be attacked or trained quickly."""

from p2s_fast.victims.fast.forms import fast_form, training_form

__all__ = ["fast_form", "training_form"]
