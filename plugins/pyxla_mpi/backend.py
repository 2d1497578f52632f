"""From a module to a program that the ranks call together. One rank on each machine compiles it for the others."""

from __future__ import annotations

import sys
import textwrap
import traceback
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from pyxla import Module
from pyxla.plugin import Program
from pyxla_cpu.backend import Compilation, CompiledModule, compile_module, runnable_target
from pyxla_cpu.build.artifact import Artifact
from pyxla_cpu.build.fingerprint import literals, meaning
from pyxla_cpu.codegen.files import Function
from pyxla_cpu.runtime.numpy_call import DeclinedError
from pyxla_mpi.calls import RUNTIME
from pyxla_mpi.combining import combine_all_reduces
from pyxla_mpi.cores import own_cores, own_threads
from pyxla_mpi.grid import declared_counts
from pyxla_mpi.launch import end_job, find_communicator
from pyxla_mpi.lowering import lower_collectives

if TYPE_CHECKING:
    from pyxla_mpi.world import Intent, World

Value = TypeVar("Value")

_LONGEST_SIGNATURE = 200


def compile_for_ranks(module: Module, comm: Any, threads: int | None, target: str) -> Program:
    comm = find_communicator(comm)
    if comm is None or comm.size == 1:
        return compile_module(lower_collectives(module, 1).module, threads or own_threads([own_cores()]), target)
    from pyxla_mpi.world import World  # only here is mpi4py sure to be there

    world = World.of(comm)
    with world.lock:
        return _SharedProgram(world, module, threads or world.threads, target)


def _after_roll_call(main: Function) -> Function:
    """An entry that declines to run `main`, unless all ranks are about to."""
    return Function(
        "pyxla_mpi_main",
        main.parameters,
        [f"return pyxla_mpi_all_agree(&(pyxla_call){{.context = frame->context}}) ? {main.name}(frame) : -1;"],
        needs={"pyxla_mpi_all_agree": (RUNTIME / "roll_call.h").read_text(encoding="utf-8")},
        calls=[main],
        is_foreign=True,
        is_public=True,
    )


class _SharedProgram:
    """A compiled module that each rank has, and that none starts to run until all are about to."""

    def __init__(self, world: World, module: Module, threads: int, target: str) -> None:
        from pyxla_mpi.library import COMPILE_FLAGS, Context
        from pyxla_mpi.world import Intent

        identity, subject = (meaning(module), declared_counts(module)), _signature(module)
        world.roll_call(Intent("compiles", subject, identity))
        lowered, chosen = world.all_or_none(lambda: (lower_collectives(module, world.size), runnable_target(target)))
        compilation = Compilation(
            lowered.module,
            chosen,
            threads,
            compile_flags=COMPILE_FLAGS,
            plugins=["pyxla_mpi"],
            passes={"combine_all_reduces": combine_all_reduces},
            wrap_entry=_after_roll_call,
        )
        built = _build_once(world, compilation)
        communicators = [*map(world.communicator, lowered.groupings)]
        self._world, self._calling = world, Intent("calls", subject, identity)
        self._profiling = Intent("profiles", subject, identity)
        self._context = world.all_or_none(lambda: Context(communicators, self._calling.ticket, world.answer))
        self._compiled = world.all_or_none(lambda: CompiledModule(compilation, self._context.address, built))
        world.programs.add(self)
        self.plan, self.stages = self._compiled.plan, self._compiled.stages

    def __call__(self, *leaves: Any) -> Sequence[Any]:
        return self._together(self._calling, self._compiled, *leaves)

    def try_call(self, leaves: tuple[Any, ...]) -> Sequence[Any] | None:
        return self._together(self._calling, self._compiled.try_call, leaves)

    def profile(self, *leaves: Any) -> Any:
        with self._world.lock:
            self._world.roll_call(self._profiling)
            return self._together(self._profiling, self._compiled.profile, *leaves)

    def _together(self, intent: Intent, action: Callable[..., Value], *arguments: Any) -> Value:
        world = self._world
        with world.lock:
            try:
                if world.departed is None:
                    return action(*arguments)
            except DeclinedError:
                pass
            except BaseException:
                # The others may be inside a collective, and MPI has no way to call them back from there.
                print(f"{traceback.format_exc()}rank {world.rank} failed as it {intent.description}", file=sys.stderr)
                end_job()
                raise
            raise world.refusal(intent)


def _build_once(world: World, compilation: Compilation) -> Artifact:
    """Of the ranks that need the same code, the first builds it, or finds it in the cache, and sends it on."""
    needs = world.comm.allgather((world.machine, compilation.target.name, compilation.threads))
    builder, known = needs.index(needs[world.rank]), literals(compilation.module)
    content = world.all_or_none(lambda: compilation.artifact().to_bytes(known) if builder == world.rank else None)
    alike = world.comm.Split(builder, world.rank)
    content = alike.bcast(content)
    alike.Free()
    assert content is not None
    return Artifact.from_bytes(content, known)


def _signature(module: Module) -> str:
    shapes = ", ".join(str(each.shape.without_layout()) for each in module.entry.parameters)
    return f"{module.name}({textwrap.shorten(shapes, _LONGEST_SIGNATURE, placeholder=' ...')})"
