"""How an exported folder is built: its Makefile and its CMakeLists.txt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyxla_cpu.export.interface import Interface
from pyxla_cpu.export.text import template
from pyxla_cpu.targets import Target
from pyxla_cpu.targets.embedded import WASM

SPEED_FLAGS = ("-ffp-contract=fast", "-fno-math-errno")
_WASM_STACK_BYTES = 1 << 20  # the linker's own 64 KiB are too few for a long loop's variables


@dataclass(frozen=True)
class Recipe:
    """One model's part of the two build files, which all the models of a folder share."""

    name: str
    make: str
    cmake: str

    @staticmethod
    def of(interface: Interface, files: Sequence[str], target: Target) -> Recipe:
        sources = [each for each in files if each.endswith(".c")]
        data = [each for each in files if each.endswith(".bin")]
        flags = [*SPEED_FLAGS, *target.flags]
        make = _make(interface, sources, data, flags, is_wasm=target is WASM)
        return Recipe(interface.name, make, _cmake(interface, sources, data, flags))

    @property
    def example(self) -> str:
        return f"example/{self.name}_main.c"


def _make(interface: Interface, sources: list[str], data: list[str], flags: list[str], is_wasm: bool) -> str:
    name, context = interface.name, interface.context
    threading = ["$(PTHREAD)"] if interface.threads > 1 else []
    wasm = ""
    if is_wasm:
        functions = [interface.symbol(each.name, "call") for each in interface.entries]
        functions += [f"{name}_bind_weights"] * interface.has_weights_file + [f"{name}_init"] * bool(interface.states)
        exports = " ".join(f"-Wl,--export={each}" for each in functions)
        wasm = template(
            "wasm.mk.in", name=name, inputs=" ".join(sources + data), exports=exports, stack=_WASM_STACK_BYTES
        )
    return template(
        "model.mk.in",
        name=name,
        flags=" ".join(flags + threading),
        libraries=" ".join(["-lm", *threading]),
        compiler=f"ifeq ($(origin CC),default)\nCC = {context.compiler}\nendif" if context else "",
        objects=" ".join(each.removesuffix(".c") + ".o" for each in sources),
        default=f"{name}.wasm" if is_wasm else f"lib{name}.a lib{name}$(SHARED)",
        data="".join(f"{name}_weights.o: {each}" for each in data),
        resident=" $(RESIDENT)" if threading else "",
        wasm=wasm.rstrip(),
    )


def _cmake(interface: Interface, sources: list[str], data: list[str], flags: list[str]) -> str:
    name, context = interface.name, interface.context
    threading = ["$<$<NOT:$<PLATFORM_ID:Windows>>:-pthread>"] if interface.threads > 1 else []
    package = ""
    if context and context.cmake_package:
        package = f"find_package({context.cmake_package} REQUIRED)\n"
        package += f"target_link_libraries({name} PUBLIC {context.cmake_target})"
    return template(
        "model.cmake.in",
        name=name,
        flags=" ".join(flags + threading),
        libraries=" ".join(["-lm", *threading]),
        sources=" ".join(sources),
        data=template("data.cmake.in", name=name, NAME=interface.macro()).rstrip() if data else "",
        package=package,
    )


def build_files(recipes: Sequence[Recipe]) -> dict[str, str]:
    return {
        "Makefile": "\n".join([template("Makefile.in"), *(each.make for each in recipes)]),
        "CMakeLists.txt": "\n".join(
            [template("CMakeLists.txt.in", name=recipes[0].name), *(each.cmake for each in recipes)]
        ),
    }
