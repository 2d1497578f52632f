"""A script that reads MLIR bytecode on its standard input, and prints it as StableHLO text."""

import sys


def main() -> None:
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo

    registry = ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    with ir.Context() as context:
        context.append_dialect_registry(registry)
        context.load_all_available_dialects()
        for register in chlo.register_dialect, mhlo.register_mhlo_dialect, sdy.register_dialect:
            register(context)
        stablehlo.register_dialect(context)
        module = stablehlo.deserialize_portable_artifact(context, sys.stdin.buffer.read())
        sys.stdout.buffer.write(module.operation.get_asm(enable_debug_info=True, binary=True))


if __name__ == "__main__":
    main()
