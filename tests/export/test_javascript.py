"""The JavaScript module of a WebAssembly export, in node."""

import json
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exported_models import STRICT, require, require_wasm, run

import pyxla
from pyxla.ir import Variable

W = np.random.default_rng(0).normal(size=(4, 100)).astype(np.float32)
VECTOR = np.arange(4, dtype=np.float32)


def step(state, var):
    jax.lax.cond(var < 0, lambda: jax.debug.print("negative"), lambda: None)
    return {"state": state + var, "largest": jnp.argmax(state @ W)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require_wasm()
    folder = tmp_path_factory.mktemp("wasm")
    count = pyxla.jit(lambda x, total: (total + x, total + x)).lower(np.int32(0), np.int32(0))
    modules = {
        "step": pyxla.jit(step).lower(VECTOR, np.float32(0)),
        "count": replace(count, variables=(Variable("total", pyxla.Literal.of(np.int32(10))),)),
    }
    pyxla.export(modules, folder, name="several", target="wasm", weights="file", donate_argnums={"step": 0})
    pyxla.export(pyxla.jit(lambda x: jnp.tanh(x @ W)).lower(VECTOR), folder, name="single", target="wasm")
    run("make", "-C", folder, f"CFLAGS={' '.join(STRICT)}")
    return folder


def evaluate(folder, name, body):
    """What the body of an async function returns. It may use `load`, and `failure(action)`, which gives a message."""
    script = f"""
        import {{ load }} from {json.dumps((folder / f"{name}.mjs").as_uri())};
        const failure = async (action) => {{ try {{ await action(); }} catch (error) {{ return error.message; }} }};
        const plain = (_, value) => (ArrayBuffer.isView(value) ? Array.from(value) : value);
        console.log(JSON.stringify(await (async () => {{ {body} }})(), plain));"""
    return json.loads(run("node", "--input-type=module", "-e", script))


def test_run_takes_arrays_and_gives_copies(folder):
    body = """
        const model = await load(), first = model.run(new Float32Array([0, 1, 2, 3]));
        model.run([3, 2, 1, 0]);
        return [first.result, model.shapes];"""
    result, shapes = evaluate(folder, "single", body)
    np.testing.assert_allclose(result, np.tanh(VECTOR @ W), atol=1e-5)
    assert shapes == {"x": [4], "result": [100]}


def test_call_works_in_place_and_variables_last(folder):
    body = """
        const { step, count } = await load();
        step.args.state.set([0, 1, 2, 3]);
        step.args.var[0] = 2;
        step.call(), step.call(), count.run(1);
        return [step.args.state, step.results.result_largest, count.run(2), count.variables];"""
    expected = [list(VECTOR + 4), [np.argmax((VECTOR + 2) @ W)], {"result_0": [13]}, {"total": [13]}]
    assert evaluate(folder, "several", body) == expected


def test_mistakes_are_errors_that_name_the_cause(folder):
    body = """
        const { step } = await load();
        return Promise.all([
            () => step.run([1, 2, 3], 0),
            () => step.run(new Float64Array(4), 0),
            () => step.run([1, 2, 3, 4]),
            () => step.run([1, 2, 3, 4], -1),
            () => load({ weights: new ArrayBuffer(100) }),
        ].map(failure));"""
    causes = "state must have 4 values", "Float32Array", "takes 2 argument", "host callback", "not a weights file"
    for message, cause in zip(evaluate(folder, "several", body), causes, strict=True):
        assert cause in message


def test_the_declarations_check_a_caller(folder):
    require("tsc")
    (folder / "caller.mts").write_text("""
        import { load } from "./several.mjs";
        import { load as loadSingle } from "./single.mjs";
        const { step } = await load({ weights: "several.weights" });
        export const largest: Int32Array = step.run(new Float32Array(4), 1).result_largest;
        export const result: Float32Array = (await loadSingle()).run([1, 2, 3, 4]).result;
        // @ts-expect-error
        step.run(new Float64Array(4), 1);""")
    run("tsc", "--noEmit", "--strict", "--target", "es2022", "--module", "node16", folder / "caller.mts")
