"""Users' own code, named as `module:name`."""

import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from p2s_fast.errors import InputError


def names_code(source: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", source)) and not Path(source).exists()


def resolve(role: str, source: str) -> Any:
    if "" not in sys.path:  # As `python -m` has it, and an installed command does not.
        sys.path.insert(0, "")
    try:
        return pkgutil.resolve_name(source)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{role} {source} could not be imported: {error}") from error
