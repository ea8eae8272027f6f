"""Hands the extension to native_build.py; all else is in pyproject.toml."""

import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT))

import native_build  # noqa: E402


class BuildWithNinja(build_ext):
    def build_extension(self, ext: Extension) -> None:
        library = native_build.build_extension(ROOT / "build" / "extension")
        # Python started in the checkout imports the checkout, so that gets a copy too.
        installed = Path(self.get_ext_fullpath(ext.name))
        for target in (installed, ROOT / self.get_ext_filename(ext.name)):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # A running program may have the old one mapped.
            shutil.copy(library, target)


setup(ext_modules=[Extension("p2s_fast._C", sources=[])], cmdclass={"build_ext": BuildWithNinja})
