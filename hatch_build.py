"""The build hook that compiles the C libraries and the common routines into a wheel."""

import compileall
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_HAS_COMPILER = bool(os.environ.get("CC") or shutil.which("cc"))


def compiler_setting(named: str | None) -> list[str]:
    """What to tell make. Left to itself, zig builds for this very processor, and the wheel would crash on others."""
    command = shlex.split(named) if named else [] if _HAS_COMPILER else [sys.executable, "-m", "ziglang", "cc"]
    is_zig = {"zig", "ziglang"} & {*map(os.path.basename, command[:3])}
    return ["CC=" + shlex.join([*command, "-mcpu=baseline"])] if is_zig else []


class NativeLibraries(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return list(self.metadata.core.dependencies) if _HAS_COMPILER else ["ziglang"]  # the first, to run pyxla

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("make"):
            raise RuntimeError("building pyxla from source needs make; install it, or install pyxla from a wheel")
        subprocess.run(["make", "native", *compiler_setting(os.environ.get("CC"))], cwd=self.root, check=True)
        if _HAS_COMPILER:
            environment = os.environ | {"PYTHONPATH": os.pathsep.join([".", "plugins", *sys.path])}
            command = [sys.executable, "-m", "pyxla_cpu.build.installed"]
            subprocess.run(command, cwd=self.root, env=environment, check=False)  # or programs compile them
            build_data["artifacts"].append("/plugins/pyxla_cpu/build/objects/*.o")
        if version == "editable":  # pip byte-compiles only what it copies, and Python may have been told not to.
            for folder in "pyxla", "plugins":
                compileall.compile_dir(Path(self.root, folder), quiet=1)
        # The libraries do not link against Python, so one wheel serves every version of it.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
