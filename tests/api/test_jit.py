import collections
import copy
import functools
import json
import operator
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback

import pyxla

interpret = functools.partial(pyxla.jit, backend="interpreter")


def ramp(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert isinstance(ours, np.ndarray)
        np.testing.assert_array_equal(ours, np.asarray(theirs), strict=True)


def test_pytrees_and_keywords_go_in_and_out(backend):
    pair = collections.namedtuple("pair", "left right")

    def fn(tree, unused, *, plus=0.0):
        return {"sum": pair(tree["a"][0] + tree["b"].left + plus, None), "same": (tree["b"].right,), "none": ()}

    tree = {"b": pair(ramp(3), jnp.arange(2)), "a": [ramp(3) * 5, None]}
    fast = pyxla.jit(fn, backend=backend)
    same(fast(tree, 1), jax.jit(fn)(tree, 1))
    same(fast(plus=2.0, unused=1, tree=tree), jax.jit(fn)(tree, 1, plus=2.0))


def test_numbers_are_weak_and_wide_types_narrow():
    def fn(x, scale):
        return x * scale

    fast = interpret(fn)
    for x in (np.float16([1, 2]), np.int64([1, 2]), jnp.ones(2, jnp.bfloat16)):
        for scale in (2.5, np.float64(2.5), 3, True, jnp.asarray(2.5), jnp.float32(2.5)):
            same(fast(x, scale), jax.jit(fn)(x, scale))


def test_a_weak_scalar_does_not_reuse_the_program_of_the_call_before(backend):
    def fn(x, scale):
        return x * scale

    fast, x, strong = pyxla.jit(fn, backend=backend), np.float16([1, 2]), np.array(2.5, np.float32)
    for scale in (strong, strong, jnp.asarray(2.5), strong, 2.5, strong, np.array(2, np.int32), strong, strong[None]):
        same(fast(x, scale), jax.jit(fn)(x, scale))


def test_a_change_of_precision_compiles_anew():
    fast = interpret(lambda x: x + 1)
    assert fast(np.ones(2)).dtype == np.float32
    with jax.enable_x64(True):
        assert fast(np.ones(2)).dtype == np.float64
    assert fast(np.ones(2)).dtype == np.float32


def test_one_signature_is_compiled_once_however_it_is_held(monkeypatch):
    compiled, compile = [], pyxla.api.compile
    monkeypatch.setattr(pyxla.api, "compile", lambda *given, **named: compiled.append(0) or compile(*given, **named))
    fast = interpret(lambda x: -x)
    for x in (ramp(4), ramp(4).astype(float), jnp.asarray(ramp(4)), ramp(4)):
        same(fast(x), -ramp(4))
    assert len(compiled) == 1


def test_static_arguments_are_picked_by_number_or_name():
    def fn(x, axis, scale=1):
        return x.sum(axis) * scale

    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    for options in ({"static_argnums": (1, 2)}, {"static_argnames": ("axis", "scale")}):
        fast, reference = interpret(fn, **options), jax.jit(fn, **options)
        for positional, named in (((-1,), {}), ((-2,), {}), ((), {"axis": 0}), ((0, 1), {}), ((0, 1.0), {})):
            same(fast(x, *positional, **named), reference(x, *positional, **named))


def test_jit_decorates_functions_and_methods():
    class Scaler:
        factor = 3

        @pyxla.jit(static_argnums=0, backend="interpreter")
        def apply(self, x):
            """Scale."""
            return x * self.factor

    same(Scaler().apply(ramp(2)), ramp(2) * 3)
    assert Scaler.apply.__doc__ == "Scale."


@interpret
def doubled(x):
    return x * 2


def test_a_function_can_be_pickled_and_copied():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    wrapped = interpret(operator.mul, static_argnums=1)
    same(wrapped(ramp(2), 3), ramp(2) * 3)
    for twin in (pickle.loads(pickle.dumps(wrapped)), copy.deepcopy(wrapped)):
        same(twin(ramp(2), 3), ramp(2) * 3)


def test_clearing_the_cache_traces_again():
    factor = [2]
    fast = interpret(lambda x: x * factor[0])
    fast(ramp(2))
    factor[0] = 3
    same(fast(ramp(2)), ramp(2) * 2)
    fast.clear_cache()
    same(fast(ramp(2)), ramp(2) * 3)


def test_what_jax_cannot_take_is_an_argument_error():
    fast = interpret(lambda x, how=0: x, static_argnames="how")
    for arguments, message in [
        (("text",), "is a str"),
        ((np.array(["a"]),), "cannot trace"),
        ((np.ones(2, ">f4"),), ">f4"),
        ((1.0, []), "hashable"),
        ((jax.ShapeDtypeStruct((2,), np.float32),), "no data"),
        ((2**40,), "does not fit"),
    ]:
        with pytest.raises(pyxla.ArgumentError, match=message):
            fast(*arguments)
    fast(1)
    with pytest.raises(pyxla.ArgumentError, match="does not fit"):
        fast(2**40)
    with pytest.raises(pyxla.ArgumentError, match="no argument 'y'"):
        pyxla.jit(lambda x: x, static_argnames="y")
    with pytest.raises(pyxla.ArgumentError, match="both"):
        pyxla.jit(lambda x: x, static_argnums=0, donate_argnames="x")


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_a_typed_key_comes_back_as_a_key(impl):
    key = jax.random.key(3, impl=impl)
    found, expected = interpret(jax.random.split)(key), jax.random.split(key)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(jax.random.key_data(found), jax.random.key_data(expected))


def test_the_tangent_of_an_integer_is_float0():
    gradient = jax.grad(lambda n, x: (n * x).sum(), (0, 1), allow_int=True)
    nothing, slope = interpret(gradient)(np.int32([2, 3]), ramp(2))
    assert (nothing.dtype, nothing.shape, slope.tolist()) == (jax.dtypes.float0, (2,), [2, 3])
    assert interpret(lambda tangent: tangent)(nothing).dtype == jax.dtypes.float0


def test_lowering_keeps_every_leaf_and_adds_none(backend):
    table, key = jnp.asarray(ramp(1000)), jax.random.split(jax.random.key(0), 400)

    def fn(state, unused):
        jax.debug.callback(lambda: None, ordered=True)
        return table[state["i"]], jax.random.key_data(key)[state["i"]]

    module = pyxla.jit(fn).lower({"i": jax.ShapeDtypeStruct((), np.int32)}, 1.0)
    assert module.argument_names == ("state['i']", "unused")
    same(pyxla.compile(module, backend=backend)(np.int32(4), np.float32(0)), fn({"i": 4}, 0))


def test_donated_leaves_are_updated_in_place():
    fast = pyxla.jit(lambda n, x, state: {"w": state["w"] + x * n}, static_argnums=0, donate_argnums=2)
    for by_name in (False, True):
        x, state = ramp(4), {"w": ramp(4)}
        result = fast(2, x, state=state) if by_name else fast(2, x, state)
        same((result["w"], x), (ramp(4) * 3, ramp(4)))
        assert np.shares_memory(result["w"], state["w"])


def test_a_repeated_call_still_spares_a_donated_leaf_that_is_unsafe_to_write():
    fast, twice, frozen = pyxla.jit(lambda a, b: a - b[::-1], donate_argnums=0), ramp(4), ramp(4)
    frozen.flags.writeable = False
    for a, b in (ramp(4), ramp(4)), (twice, twice), (frozen, ramp(4)):
        same(fast(a, b), ramp(4) - ramp(4)[::-1])
    same((twice, frozen), (ramp(4), ramp(4)))


def test_a_donation_that_cannot_be_used_reaches_the_report():
    module = pyxla.jit(lambda a, b: a + b.sum(), donate_argnums=(0, 1)).lower(ramp(4), ramp(5))
    donations = json.loads(pyxla.plan(module, optimize=True).memory_report().to_json())["donations"]
    assert {each["argument"]: each["used"] for each in donations} == {"a": True, "b": False}


def test_callbacks_run_in_order_and_keep_what_they_are_given(backend, capsys):
    seen = []

    def step(total, x):
        jax.debug.print("{}", total[0], ordered=True)
        io_callback(seen.append, None, total, ordered=True)
        return total + jax.pure_callback(np.square, x, x), None

    same(pyxla.jit(lambda xs: lax.scan(step, jnp.zeros(64), xs)[0][0], backend=backend)(ramp(3)), np.float32(14))
    assert [float(total[0]) for total in seen] == [0, 1, 5]
    assert capsys.readouterr().out.split() == ["0.0", "1.0", "5.0"]


def test_a_callback_that_raises_is_an_error_and_the_function_still_works(backend):
    def refuse(x):
        raise ValueError("negative input")

    fast = pyxla.jit(lambda x: lax.cond(x < 0, lambda: jax.pure_callback(refuse, x, x), lambda: x), backend=backend)
    with pytest.raises(pyxla.ExecutionError, match="negative input"):
        fast(np.float32(-1))
    same(fast(np.float32(2)), np.float32(2))


def test_inside_a_transformation_the_function_is_traced_through():
    square = interpret(lambda x: x * x)
    same(interpret(jax.vmap(jax.grad(square)))(ramp(3)), ramp(3) * 2)
    same(interpret(lambda x: interpret(lambda y: x + y)(1.0))(ramp(3)), ramp(3) + 1)
