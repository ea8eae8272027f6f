"""Compiles csrc/ with ninja: the extension for setup.py, and its variants for the tests."""

from __future__ import annotations

import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path

CSRC = Path(__file__).resolve().parent / "csrc"
CXX = shlex.split(os.environ.get("CXX", "c++"))
# No contraction: every back end rounds alike because the sources spell out each fused operation.
CXX_FLAGS = [
    *("-std=c++17", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-fno-math-errno"),
    *("-fno-strict-aliasing", "-Wall", f"-I{CSRC}"),
]
NVCC_FLAGS = [
    *("-std=c++17", "-O3", "-fmad=false", "-Xcompiler", "-fPIC,-fvisibility=hidden"),
    f"-I{CSRC}",
]
ISA_FLAGS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    ISA_FLAGS |= {"avx2": ["-march=x86-64-v3"], "avx512": ["-march=x86-64-v4"]}
DEFAULT_ARCHITECTURES = "7.5;8.0;9.0+PTX"
OLDEST_TORCH = "0x020a000000000000"  # 2.10, in the stable ABI's notation


class Ninja:
    """A build file under construction, for one folder of objects."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.objects: list[str] = []
        self.lines = [
            "rule compile\n  command = $run -MD -MF $out.d -c $in -o $out\n"
            "  depfile = $out.d\n  deps = gcc\n  description = $out",
            "rule link\n  command = $run $in $libraries -o $out\n  description = $out",
        ]

    def compile(self, command: Sequence[str], sources: Iterable[Path], tag: str = "") -> None:
        for source in sources:
            self.objects.append(f"{source.stem}{tag}.o")
            self.lines.append(
                f"build {self.objects[-1]}: compile {_escape_path(source)}\n"
                f"  run = {_escape_command(command)}"
            )

    def link(self, name: str, flags: Sequence[str], libraries: Sequence[str] = ()) -> Path:
        self.lines.append(
            f"build {name}: link {' '.join(self.objects)}\n"
            f"  run = {_escape_command([*CXX, *flags])}\n  libraries = {_escape_command(libraries)}"
        )
        return self.folder / name

    def run(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "build.ninja").write_text("\n".join(self.lines) + "\n", encoding="utf-8")
        search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
        jobs = ["-j", os.environ["MAX_JOBS"]] if "MAX_JOBS" in os.environ else []
        ninja = shutil.which("ninja", path=search) or "ninja"
        subprocess.run([ninja, "-C", str(self.folder), *jobs], check=True)


def _escape_path(path: Path) -> str:
    return re.sub(r"([$ :])", r"$\1", str(path))


def _escape_command(words: Sequence[str]) -> str:
    return shlex.join(words).replace("$", "$$")


def _package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise RuntimeError(f"building p2s_fast needs {name}: pip install {name}")
    return Path(spec.origin).parent


def cpu_sources() -> list[Path]:
    return sorted(CSRC.glob("*/*_cpu.cpp"))


def cuda_sources() -> list[Path]:
    return sorted(CSRC.glob("*/*.cu"))


def binding_sources() -> list[Path]:
    return sorted(set(CSRC.glob("*/*.cpp")) - set(cpu_sources()))


def torch_flags() -> list[str]:
    headers = _package_folder("torch") / "include"
    return ["-isystem", str(headers), f"-DTORCH_TARGET_VERSION={OLDEST_TORCH}"]


def torch_libraries() -> list[str]:
    return [f"-L{_package_folder('torch') / 'lib'}", "-ltorch_cpu", "-lc10", "-ldl"]


def find_nvcc() -> str | None:
    """The CUDA compiler to use; P2S_CUDA=0 builds without one."""
    if os.environ.get("P2S_CUDA") == "0":
        return None
    home = os.environ.get("CUDA_HOME")
    return (home and shutil.which("nvcc", path=f"{home}/bin")) or shutil.which("nvcc")


def _cuda_libraries(nvcc: str) -> list[str]:
    # nvcc on PATH may be a wrapper, so ask it where its libraries are.
    command = [nvcc, "--dryrun", "-E", "-x", "cu", os.devnull]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    settings = dict(re.findall(r"^#\$ (\w+)=(.*)$", report, re.MULTILINE))
    folders = [flag for flag in shlex.split(settings["LIBRARIES"]) if not flag.endswith("stubs")]
    return [*folders, f"-L{settings.get('TOP', '/usr')}/lib", "-lcudart_static", "-lrt", "-pthread"]


def cuda_architectures() -> str:
    """TORCH_CUDA_ARCH_LIST, else those of the GPUs in this machine, else a common set."""
    if chosen := os.environ.get("TORCH_CUDA_ARCH_LIST"):
        return chosen
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        report = subprocess.run(query, capture_output=True, text=True, check=False).stdout
        if found := sorted(set(re.findall(r"^\d+\.\d$", report, re.MULTILINE)), key=float):
            return ";".join(found) + "+PTX"
    return DEFAULT_ARCHITECTURES


def architecture_flags(architectures: str) -> list[str]:
    flags = []
    for entry in architectures.replace(";", " ").split():
        match = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", entry)
        if not match:
            raise ValueError(f"TORCH_CUDA_ARCH_LIST must read like '8.0;9.0+PTX', got {entry!r}")
        number = match[1] + match[2]
        flags.append(f"-gencode=arch=compute_{number},code=sm_{number}")
        if match[3]:
            flags.append(f"-gencode=arch=compute_{number},code=compute_{number}")
    return flags


def build_extension(folder: Path) -> Path:
    """Builds p2s_fast._C in `folder`, and returns the library."""
    nvcc = find_nvcc()
    architectures = cuda_architectures() if nvcc else ""
    print(f"p2s_fast: building {f'for CUDA {architectures}' if nvcc else 'without CUDA'}")
    ninja = Ninja(folder)
    libraries = torch_libraries()
    host = [*CXX, *CXX_FLAGS, "-O2"]
    if nvcc:
        ninja.compile([nvcc, *NVCC_FLAGS, *architecture_flags(architectures)], cuda_sources())
        libraries += _cuda_libraries(nvcc)
        host.append("-DP2S_WITH_CUDA")
    ninja.compile([*host, *torch_flags()], binding_sources())
    for isa, flags in ISA_FLAGS.items():
        command = [*CXX, *CXX_FLAGS, "-O3", f"-DP2S_ISA={isa}", *flags]
        ninja.compile(command, cpu_sources(), f".{isa}")
    module_flags = [
        *("-isystem", str(_package_folder("pybind11") / "include")),
        *("-isystem", sysconfig.get_path("include")),
        f'-DP2S_CUDA_ARCHITECTURES="{architectures}"',
    ]
    ninja.compile([*host, *module_flags], [CSRC / "module.cpp"])
    # On Linux, hide the static CUDA runtime from torch's own.
    darwin = sys.platform == "darwin"
    linking = ["-undefined", "dynamic_lookup"] if darwin else ["-Wl,--exclude-libs,ALL"]
    library = ninja.link("_C.so", ["-shared", *linking], libraries)
    ninja.run()
    return library
