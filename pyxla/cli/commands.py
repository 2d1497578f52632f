"""One function a command. Its docstring is the command's help."""

from __future__ import annotations

import ast
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import pyxla
from pyxla import registry
from pyxla.arguments import Signature
from pyxla.cli import arrays, entry_points, models
from pyxla.cli.files import require_writable, writing
from pyxla.cli.terminal import interruptible
from pyxla.errors import ArgumentError, Error, PluginError, UnsupportedError
from pyxla.executable import leaves_of, nest, result_shape
from pyxla.ir import Module
from pyxla.progress import progress


def run(options: Namespace) -> None:
    """Compile a model and call it once."""
    require_writable(options.output, options.save_variables)
    if options.random and options.input:
        raise ArgumentError("give either --input or --random")
    given = arrays.read_inputs(options.input)
    module = models.load(options, given)
    signature = Signature(module)
    is_inspection = bool(options.profile or options.stages) and not options.input
    if options.random or is_inspection or (models.is_function(options.model) and not options.input):
        leaves = arrays.random_leaves(signature)
    else:
        leaves = arrays.match(given, signature, narrow=models.is_function(options.model))
    remaining = iter(leaves)
    arguments = [nest(shape, remaining) for shape in signature.shapes]
    signature.leaves(arguments, {})  # Refuse a wrong array now, and not after a long compile.

    with progress(f"compiling {options.model}"):
        executable = pyxla.compile(module, **_backend_options(options))
        stages = executable.stages() if options.stages else {}
    for name, text in stages.items():
        options.stages.mkdir(parents=True, exist_ok=True)
        with writing(options.stages / name) as file:
            file.write(text.encode())
    with interruptible():
        results = list(leaves_of(executable(*arguments)))
        profile = executable.profile(*arguments) if options.profile else None

    if options.output:
        arrays.save(options.output, {f"arr_{number}": result for number, result in enumerate(results)})
    if options.save_variables:
        arrays.save(options.save_variables, executable.variables)
    for line, result in zip(_result_lines(module), results, strict=True):
        print(line if options.output or is_inspection else f"{line} =\n{np.array2string(result, threshold=100)}")
    if profile is not None:
        print(profile)


def export(options: Namespace) -> None:
    """Write a model out as a folder of plain C.

    Several, each as ENTRY=MODEL, become entry points that share their weights. A value of --shapes, --donate,
    --outputs, --targets or --signature is then for all of them, or for one if it is written ENTRY:VALUE.
    """
    modules, donated = {}, {}
    for entry, own in entry_points.split(options).items():
        module = modules[entry] = models.load(own)
        # A function's donations are its author's wish; those in a file are not the caller's until they say so.
        declared = [alias.parameter for alias in module.aliases] if models.is_function(own.model) else []
        donated[entry] = declared or own.donate or []
    what, donations = (modules[""], donated[""]) if "" in modules else (modules, donated)
    with progress(f"exporting {' '.join(options.model)}"):
        pyxla.export(what, options.directory, name=options.name, donate_argnums=donations, **_backend_options(options))
    for entry, module in modules.items():
        print(*[f"entry point {entry}"] * bool(entry), *_summary(module), sep="\n")
    print(f"exported to {options.directory}")


def memory(options: Namespace) -> None:
    """Explain where a model's memory goes, without running it.

    A scheduled dump is planned as written, and any other model as it would be compiled.
    """
    require_writable(options.json, options.html)
    module = models.load(options)
    optimize = not module.is_scheduled if options.optimize is None else options.optimize
    with progress(f"planning {options.model}"):
        report = pyxla.plan(module, optimize=optimize).memory_report()
    for path, render in ((options.json, report.to_json), (options.html, report.to_html)):
        if path:
            with writing(path) as file:
                file.write(render().encode())
    print(report)


def convert(options: Namespace) -> None:
    """Write a model as HLO text or protobuf."""
    to_output = str(options.destination) == "-"
    require_writable(None if to_output else options.destination)
    module = models.load(options)
    as_proto = options.to == "proto" if options.to else options.destination.suffix in (".pb", ".binpb")
    data = module.to_proto() if as_proto else module.to_text().encode()
    if to_output:
        sys.stdout.buffer.write(data)
    else:
        with writing(options.destination) as file:
            file.write(data)


def info(options: Namespace) -> None:
    """List a model's inputs, outputs and variables."""
    print(*_summary(models.load(options)), sep="\n")


def plugins(options: Namespace) -> None:
    """List what each plugin adds, and those that failed to load."""
    if options.check:
        _check_backend(options.check)
        return
    claims: dict[tuple[str, str], list[str]] = {}
    for plugin in registry.plugins():
        added = {hook.removeprefix("pyxla_").replace("_", " "): plugin.names(hook) for hook in plugin.hooks}
        print(plugin)
        if plugin.failure:
            print(f"  failed to load: {plugin.failure}")
            continue
        for kind, names in added.items():
            if names:
                print(textwrap.fill(f"  {kind}: {', '.join(sorted(names))}", 120, subsequent_indent="    "))
            for name in names:
                claims.setdefault((kind, name), []).append(str(plugin))
    for (kind, name), rivals in claims.items():
        if len(rivals) > 1:
            print(f"conflict in {kind}: {name} is claimed by {' and by '.join(rivals)}")


def _check_backend(backend: str) -> None:
    from pyxla import testing

    registry.backend(backend)  # An unknown name is one error, not one for each case.
    wrong = 0
    for case in testing.CASES:
        try:
            testing.check_backend(backend, case)
            print(f"ok       {case}", flush=True)
        except UnsupportedError as error:
            print(f"refused  {case}: {error}", flush=True)
        except (AssertionError, Error) as error:
            print(f"WRONG    {case}:\n{textwrap.indent(str(error).strip(), '    ')}", flush=True)
            wrong += 1
    if wrong:
        raise PluginError(f"the {backend} backend is wrong in {wrong} of {len(testing.CASES)} cases")


def _backend_options(options: Namespace) -> dict[str, Any]:
    flags = "backend", "threads", "target", "assume_finite", "weights"
    chosen = {key: value for key in flags if (value := getattr(options, key, None)) is not None}
    for option in options.option:
        key, equals, text = option.partition("=")
        if not equals or key in ("module", "directory", "name", "donate_argnums"):
            raise ArgumentError(f"--option takes KEY=VALUE for an option of the backend, not {option!r}")
        try:
            chosen[key] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            chosen[key] = text
    return chosen


def _result_lines(module: Module) -> list[str]:
    names: Sequence[str] = module.result_names
    return [
        f"arr_{number}{f' ({names[number]})' if number < len(names) else ''}: {leaf}"
        for number, (_, leaf) in enumerate(result_shape(module).leaves())
    ]


def _summary(module: Module) -> Iterator[str]:
    signature = Signature(module)
    yield f"{module.name}: {sum(len(each.instructions) for each in module.computations):,} instructions"
    for title, lines in (
        ("inputs", [f"{name}: {shape}" for name, shape in zip(signature.names, signature.shapes, strict=True)]),
        ("outputs", _result_lines(module)),
        ("variables", [f"{each.name}: {each.initial.shape}" for each in module.variables]),
    ):
        if lines:
            yield f"{title}:"
            yield from (f"  {line}" for line in lines)
