"""Rewrites the generated parts of docs/operations.md, by trying every opcode on every family of types."""

import re
import textwrap
from pathlib import Path

import pyxla
from pyxla import registry
from pyxla.expand import expand
from pyxla.formats.hlo.attributes import PLANNED_ONLY
from pyxla.ir import asynchronous, ops
from pyxla.ir.op import OPS

PAGE = Path(__file__).resolve().parents[2] / "docs" / "operations.md"
TYPES = ("pred", "s4", "s32", "u32", "f8e4m3fn", "bf16", "f32", "c64")

PROGRAM = """HloModule example
pick { a = T[] parameter(0)  b = T[] parameter(1)  ROOT r = T[] maximum(a, b) }
less { a = T[] parameter(0)  b = T[] parameter(1)  ROOT r = pred[] compare(a, b), direction=LT }
same { ROOT a = T[2,2] parameter(0) }
step { a = T[2] parameter(0)  b = T[2] parameter(1)  ROOT r = (T[2], T[2]) tuple(b, a) }
never { a = T[2,2] parameter(0)  ROOT r = pred[] constant(false) }
ENTRY main {
  x = T[2,2] parameter(0)  y = T[2,2] parameter(1)  v = T[2] parameter(2)  s = T[] parameter(3)
  p = pred[2,2] parameter(4)  i = s32[] parameter(5)  k = s32[2] parameter(6)  key = u64[2] parameter(7)
  bits = UNSIGNED[2,2] parameter(8)  t = token[] after-all()  pair = (T[2,2], T[2]) tuple(x, v)
  image = T[1,2,2] reshape(x)  one = T[1,1] reshape(s)  zero = T[] convert(i)  q = pred[] convert(i)
  ROOT r = EXAMPLE
}"""

EXAMPLES = """
T[2,2] add-dependency(x, t)
token[] after-all(t)
T[2,2] all-gather(x), dimensions={0}
T[2,2] all-reduce(x), to_apply=pick
T[2,2] all-to-all(x), dimensions={0}
(T[2,2], T[2], T[2]) batch-norm-grad(x, v, v, v, y), epsilon=0.5, feature_index=1
T[2,2] batch-norm-inference(x, v, v, v, v), epsilon=0.5, feature_index=1
(T[2,2], T[2], T[2]) batch-norm-training(x, v, v), epsilon=0.5, feature_index=1
T[2,2]{0,1} bitcast(x)
UNSIGNED[2,2] bitcast-convert(x)
T[2,3] broadcast(v), dimensions={0}
T[2,2] call(x), to_apply=same
T[2,2] cholesky(x), lower=true
T[2,2] clamp(s, x, y)
T[2,2] collective-broadcast(x), replica_groups={{0}}
T[2,2] collective-permute(x), source_target_pairs={{0,0}}
pred[2,2] compare(x, y), direction=EQ
T[4,2] concatenate(x, y), dimensions={0}
T[2,2] conditional(i, x, y), branch_computations={same, same}
T[0] constant({})
f64[2,2] convert(x)
T[1,1,1] convolution(image, image), window={size=2}, dim_labels=b0f_o0i->b0f
T[2,2] copy(x)
T[2,2] custom-call(x), custom_call_target="Sharding"
T[2,2] dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}
T[1] dynamic-slice(v, i), dynamic_slice_sizes={1}
T[2,2] dynamic-update-slice(x, one, i, i)
c64[2,2] fft(x), fft_type=TRANSFORM, fft_length={2}
T[2,2] fusion(x), kind=kLoop, calls=same
T[2] gather(v, k), offset_dims={}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, \
slice_sizes={1}
s32[] get-dimension-size(x), dimensions={0}
T[2] get-tuple-element(pair), index=1
T[2] iota(), iota_dimension=0
T[2,2] map(x, y), to_apply=pick
T[2,2] opt-barrier(x)
T[5] pad(v, s), padding=1_1_1
T[] parameter(9)
u32[] partition-id()
T[2,2,2] ragged-dot(x, y, k), lhs_contracting_dims={1}, rhs_contracting_dims={0}, lhs_ragged_dims={1}
T[2] reduce(x, zero), dimensions={0}, to_apply=pick
T[2,2] reduce-precision(x), exponent_bits=3, mantissa_bits=1
T[2,2] reduce-scatter(x), dimensions={0}, to_apply=pick
T[1,2] reduce-window(x, zero), window={size=2x1}, to_apply=pick
u32[] replica-id()
T[4] reshape(x)
T[2,2] reverse(x), dimensions={0}
T[2] rng(zero, s), distribution=rng_uniform
(u64[2], T[3]) rng-bit-generator(key), algorithm=rng_three_fry
T[2,2] scaled-dot(x, y, one, one), lhs_contracting_dims={1}, rhs_contracting_dims={0}
(T[2,2], T[2]) scan(x, v), dimensions={0}, num_carries=1, to_apply=step
T[2] scatter(v, k, v), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, \
index_vector_dim=1, to_apply=pick
T[2,2] select(p, x, y)
T[2,2] select-and-scatter(x, one, zero), window={size=2x2}, select=less, scatter=pick
T[1] slice(v), slice={[1:2]}
T[2,2] sort(x), dimensions={1}, to_apply=less
s32[2,2] stochastic-convert(x, bits)
(T[2,1], s32[2,1]) topk(x), k=1
T[2,2] transpose(x), dimensions={1,0}
T[2,2] triangular-solve(x, y), left_side=true, lower=true, unit_diagonal=true
(T[2,2]) tuple(x)
(T[2,2], T[2]) tuple-select(q, pair, pair)
T[2,2] while(x), condition=never, body=same
"""


def example(opcode, type_name):
    """A module whose root has that opcode and works on that type, or None if the verifier allows none."""
    kind = pyxla.Shape.parse(f"{type_name}[]").element_type
    try:
        if opcode in ops.ELEMENTWISE:
            build = pyxla.Builder("example")
            operands = [build.parameter(pyxla.Shape(kind, (2, 2))) for _ in range(ops.ELEMENTWISE[opcode][0])]
            return build.module(build.apply(opcode, *operands))
        (line,) = (each for each in EXAMPLES.splitlines() if f" {opcode}(" in each)
        text = PROGRAM.replace("EXAMPLE", line).replace("T[", f"{type_name}[").replace("UNSIGNED", f"u{kind.bits}")
        return pyxla.parse(text.replace("TRANSFORM", "FFT" if kind.is_complex else "RFFT"))
    except pyxla.VerifyError:
        return None


def row(opcode):
    cells, survives = [], False
    for module in (example(opcode, each) for each in TYPES):
        try:
            expanded = module and expand(module)
        except pyxla.UnsupportedError:
            cells.append("no")
        else:
            cells.append("yes" if module else "")
            survives |= bool(expanded) and expanded.entry.root.opcode == opcode
    is_kernel = survives and issubclass(OPS[opcode], ops.Fusible)
    is_structure = opcode in ("parameter", "constant", "tuple", "get-tuple-element", "while", "conditional")
    return [f"`{opcode}`", *cells, "kernel" if is_kernel else "structure" if is_structure else "expanded"]


def listing(names):
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), 120, break_on_hyphens=False)


def parts():
    rows = [["opcode", *TYPES, "compiled as"], ["---"] * (len(TYPES) + 2), *map(row, sorted(OPS))]
    own = [each for each in registry.plugins() if each.entry_point.value.startswith("pyxla.")]
    targets = {name for each in own for name in each.names("pyxla_custom_calls") if not name.startswith("pyxla_")}
    return {
        "operations": "\n".join(f"| {' | '.join(cells)} |" for cells in rows),
        "asynchronous": listing(asynchronous.OPCODES),
        "planned only": listing(PLANNED_ONLY - asynchronous.OPCODES),
        "custom calls": listing({re.sub(r"^lapack_[sdcz]", "lapack_?", each) for each in targets}),
        "types": listing(str(each) for each in pyxla.ir.ElementType if each.is_array),
    }


def current_page():
    text = PAGE.read_text()
    for name, part in parts().items():
        before, start, rest = text.partition(f"<!-- generated: {name} -->\n")
        text = f"{before}{start}{part}\n{rest[rest.index('<!-- end -->') :]}"
    return text


if __name__ == "__main__":
    PAGE.write_text(current_page())
