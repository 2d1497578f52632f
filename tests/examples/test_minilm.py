"""The MiniLM example, on a small model with the same inputs and output, so that nothing is downloaded."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

VOCABULARY, IDS = 50, [3, 49, 7]
MODEL = """
<ir_version: 8, opset_import: ["": 17]>
tiny (int64[b, n] input_ids, int64[b, n] attention_mask, int64[b, n] token_type_ids)
  => (float[b, n, 16] last_hidden_state) {
    words = Gather(table, input_ids)
    kind = Add(attention_mask, token_type_ids)
    kinds = Gather(table, kind)
    last_hidden_state = Mul(words, kinds)
}
"""


def test_pyxla_and_the_c_program_give_the_embedding_of_onnx_runtime(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "examples/minilm")
        import embed
        import embed_in_c

    model, table = onnx.parser.parse_model(MODEL), np.random.default_rng(0).random((VOCABULARY, 16), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, path := tmp_path / "tiny.onnx")
    ids = np.int64([IDS + [0] * (embed_in_c.LENGTH - len(IDS))])
    inputs = {"input_ids": ids, "attention_mask": np.int64(ids > 0), "token_type_ids": np.zeros_like(ids)}
    ours, theirs = (embed.pool(call(), ids > 0)[0] for call in embed.runners(path, inputs, threads=1).values())
    np.testing.assert_allclose(ours, theirs, atol=1e-6)

    embed_in_c.export(path, tmp_path / "c")
    np.testing.assert_allclose(embed_in_c.run_program(tmp_path / "c", IDS), theirs, atol=2e-6)
    with pytest.raises(subprocess.CalledProcessError):
        embed_in_c.run_program(tmp_path / "c", [VOCABULARY])
