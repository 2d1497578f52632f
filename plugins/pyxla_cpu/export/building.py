"""How an exported folder is built: its Makefile, its CMakeLists.txt, and an example that calls the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyxla_cpu.export.interface import Interface
from pyxla_cpu.export.text import listed, template
from pyxla_cpu.targets import Target

SPEED_FLAGS = ("-ffp-contract=fast", "-fno-math-errno")


@dataclass(frozen=True)
class Recipe:
    """One model's part of the two build files, which all the models of a folder share."""

    name: str
    make: str
    cmake: str

    @staticmethod
    def of(interface: Interface, files: Sequence[str], target: Target, is_threaded: bool) -> Recipe:
        name, context = interface.name, interface.context
        threading = ["-pthread"] if is_threaded else []
        sources = [each for each in files if each.endswith(".c")]
        data = [each for each in files if each.endswith(".bin")]
        common = {
            "name": name,
            "flags": " ".join([*SPEED_FLAGS, *target.flags, *threading]),
            "libraries": " ".join(["-lm", *threading]),
        }
        make = template(
            "model.mk.in",
            **common,
            compiler=f"ifeq ($(origin CC),default)\nCC = {context.compiler}\nendif" if context else "",
            objects=" ".join(each.removesuffix(".c") + ".o" for each in sources),
            data="".join(f"{name}_weights.o: {each}" for each in data),
            resident=" $(RESIDENT)" if is_threaded else "",
        )
        package = ""
        if context and context.cmake_package:
            package = f"find_package({context.cmake_package} REQUIRED)\n"
            package += f"target_link_libraries({name} PUBLIC {context.cmake_target})"
        cmake = template(
            "model.cmake.in",
            **common,
            sources=" ".join(sources),
            data=template("data.cmake.in", name=name, NAME=interface.macro()).rstrip() if data else "",
            package=package,
        )
        return Recipe(name, make, cmake)

    @property
    def example(self) -> str:
        return f"example/{self.name}_main.c"


def build_files(recipes: Sequence[Recipe]) -> dict[str, str]:
    return {
        "Makefile": "\n".join([template("Makefile.in"), *(each.make for each in recipes)]),
        "CMakeLists.txt": "\n".join(
            [template("CMakeLists.txt.in", name=recipes[0].name), *(each.cmake for each in recipes)]
        ),
    }


def example_text(interface: Interface) -> str:
    """The arrays are fields of one struct, so that their names clash with nothing."""
    leaves, context = interface.arguments + interface.results, interface.context
    fields = [f"    {x.c_type} {x.name}[{interface.macro(x.name, 'size') if x.size else 1}];" for x in leaves]
    passed = ["arena", *([context.example_value] if context else []), *(f"arrays.{each.name}" for each in leaves)]
    shown = [
        f'    printf("{each.name}[0] = %g\\n", (double)arrays.{each.name}[0]);'
        for each in interface.results
        if each.size
    ]
    return template(
        "example.c.in",
        name=interface.name,
        NAME=interface.macro(),
        arrays="\n".join(["static struct {", *fields, "} arrays;"]) if fields else "",
        start=context.example_start if context else "",
        init=f"{interface.name}_init(arena);" if interface.states else "",
        call=listed(f"    int status = {interface.name}_run(", passed, ");"),
        end=context.example_end if context else "",
        shown="\n".join(shown),
    )
