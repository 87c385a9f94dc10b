"""Has make build what a wheel carries, and fits the wheel's tag and extras to it."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

STABLE_ABI = "cp310-abi3"  # as Py_LIMITED_API in native/native.h


class Extension(ctypes.Structure):
    """The start of lyre_extension."""

    _fields_ = (
        ("version", ctypes.c_uint32),
        ("size", ctypes.c_uint32),
        ("initialize", ctypes.c_void_p),
        ("cuda_version", ctypes.c_int),
        ("cudnn_version", ctypes.c_int),
    )


def cudnn_requirement(path: Path) -> str:
    """An extension needs at least the minor version of the headers that it was built against."""
    table = Extension.in_dll(ctypes.CDLL(str(path)), "lyre_extension_table")
    cuda = table.cuda_version // 10000
    major, minor = divmod(table.cudnn_version // 100, 100)
    return f"nvidia-cudnn-cu{cuda}>={major}.{minor}; extra == 'cuda{cuda}'"


class WheelHook(BuildHookInterface):
    def make(self, *words: str) -> None:
        """Builds once for each CUDA toolkit in LYRE_TOOLKITS, or for the one that make finds."""
        toolkits = filter(None, os.environ.get("LYRE_TOOLKITS", "").split(":"))
        choices = [[f"NVCC={toolkit}/bin/nvcc"] for toolkit in toolkits] or [[]]
        # An outer make's variables come through the environment, and its job slots not at all.
        environment = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS")}
        command = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}", f"PYTHON={sys.executable}"]
        for choice in choices:
            subprocess.run([*command, *choice, *words], cwd=self.root, env=environment, check=True)

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # Not manylinux: the programs link this system's C and image libraries.
        platform = re.sub(r"\W", "_", sysconfig.get_platform())
        build_data.update(pure_python=False, tag=f"{STABLE_ABI}-{platform}")
        self.folder = Path(tempfile.mkdtemp())
        if version == "editable":
            self.make("BUILD=build", "all", "python")
            return

        self.make("wheel-files", f"FOLDER={self.folder}")
        build_data["force_include"][str(self.folder)] = "lyre"
        libraries = self.folder / "lib"
        build_data["dependencies"] += map(cudnn_requirement, sorted(libraries.glob("*-cudnn*.so")))
        for extra in self.metadata.core.optional_dependencies:
            if extra.startswith("cuda") and not (libraries / f"liblyre-{extra}.so").exists():
                self.app.display_warning(f"this wheel has no extension for the extra [{extra}]")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.folder)
