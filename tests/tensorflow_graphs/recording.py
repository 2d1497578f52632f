"""Reads what `record.py` wrote."""

import json
from pathlib import Path

import numpy as np

import pyxla

FOLDER = Path(__file__).parent / "recordings"
NAMES = sorted(path.stem for path in FOLDER.glob("*.npz"))


class Recording:
    """A model, unpacked into a folder, and TensorFlow's results."""

    def __init__(self, name, folder):
        with np.load(FOLDER / f"{name}.npz") as archive:
            self._arrays = dict(archive)
        for relative, content in self.part("file").items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(content.tobytes())
        self.path = folder / Path(relative).parts[0]
        self.options = json.loads(str(self._arrays["options"])) | {"variables": self.part("first")}
        self.calls = sorted({key.split("/")[0] for key in self._arrays if key[0].isdigit()})

    def part(self, prefix):
        return {key[len(prefix) + 1 :]: x for key, x in self._arrays.items() if key.startswith(f"{prefix}/")}

    def load(self, **options):
        return pyxla.load(self.path, **self.options | options)

    def replay(self, module, backend):
        """Make the recorded calls, and compare every result and variable."""
        run = pyxla.compile(module, backend=backend)
        for call in self.calls:
            given = {name: x for name, x in self.part(f"{call}/in").items() if name in module.argument_names}
            for name, result in zip(module.result_names, run(**given), strict=False):
                assert_close(result, self.part(f"{call}/out")[name], f"{name} of call {call}")
            for name, expected in self.part(f"{call}/state").items():
                assert_close(run.variables[name], expected, f"{name} after call {call}")


def assert_close(found, expected, what):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), what
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(found, expected, err_msg=what)
    else:
        scale = np.abs(expected).max(initial=1e-3, where=np.isfinite(expected))
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4 * scale, err_msg=what)
