"""A broken file gets a short error that names the cause and the spot, and nothing else ever escapes a reader."""

import contextlib
import gzip
import os
import random
import re

import pytest
from hlo_samples import PLUS, SAMPLES, TERSE, module

import pyxla
from pyxla.formats import unwrapping

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROUNDS = int(os.environ.get("PYXLA_FUZZ_ROUNDS", "30"))
"""Damaged copies of each sample. Set it higher for a long run."""


def test_an_error_shows_the_line_and_points_at_the_spot(tmp_path):
    (path := tmp_path / "model.hlo").write_text(module("  x = f32[] parameter(0)\n  y = f32[] add(x, z)"))
    with pytest.raises(pyxla.ParseError) as caught:
        pyxla.load(path)
    assert str(caught.value).splitlines() == [
        f"{path}:5:20: %z is not defined before this use",
        "    y = f32[] add(x, z)",
        "                     ^",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = f33[] negate(x)", "f33 is not an element type"),
        ("y = f32[2]{1} negate(x)", "layout {1} must name each of 1 dimensions"),
        ("y = f32[?] negate(x)", "no bound"),
        ("y = f32[4294967296,4294967296] iota(), iota_dimension=0", "too large"),
        (f"y = f32[{'1,' * 64}1] reshape(x)", "at most 64 dimensions"),
        (f"y = {'(' * 5000}f32[]{')' * 5000} tuple()", "nest at most 100 deep"),
        (f"y = {'negate(' * 5000}x{')' * 5000}", "nest at most 50 deep"),
        (f"y = s32[] constant({'9' * 5000})", "is not a value of type s32"),
        ("x = f32[2] negate(x)", "%x is already defined, on line"),
        ("y = f32[2] negate(s32[2] x)", "%x has the shape f32[2], not s32[2]"),
        ("y = f32[2] negate(x", "expected ',' or ')'"),
        ("y = f32[2] reverse(x)", "reverse needs the attribute dimensions"),
        ("y = f32[2] reverse(x), dimensions={0}, dimensions={0}", "given twice"),
        ("y = f32[2] reverse(x), dimensions={a}", "expected an integer, found 'a'"),
        ("y = f32[2] call(x), to_apply=main", "the computation %main is not defined"),
        ("y = convert(x)", "convert needs a shape"),
        ("y = f32[2] constant({1})", "needs 2 numbers, but the constant has 1"),
        ("y = f32[2,1] constant({ {1, 2}, {} })", "braces do not match"),
        ("y = s8[] constant(128)", "128 is not a value of type s8"),
        ("y = f16[] constant(1e6)", "1e6 is not a value of type f16"),
        ("y = f32[2] constant({1,5, 2,5})", "needs 2 numbers"),
        ("y = f32[2] all-reduce(x), replica_groups=[2,2]<=[5], to_apply=plus", "5 devices do not form"),
        ("y = f32[2] all-reduce(x), replica_groups=[1,9999999999]<=[9999999999], to_apply=plus", "1048576 devices"),
    ],
    ids=lambda text: text[:40],
)
def test_the_error_names_the_cause(line, message):
    text = module(f"x = f32[2] parameter(0)\n{line}", PLUS)
    with pytest.raises(pyxla.ParseError, match=rf"^line (10|11), column \d+: .*{re.escape(message)}") as caught:
        pyxla.parse(text)
    assert len(str(caught.value)) < 400


def test_text_that_is_cut_anywhere_is_refused():
    text = pyxla.parse(SAMPLES["fusion"].replace("sample", "m, entry_computation_layout={(f32[4])->f32[4]}")).to_text()
    text = text.replace("HloModule m", "HloModule m, entry_computation_layout={(f32[4]{0})->f32[4]{0}}")
    between_computations = range(text.index("}\n\nENTRY") + 1, text.index("ENTRY") + len("ENTRY"))
    for length in set(range(len(text.rstrip()))) - set(between_computations):
        with pytest.raises(pyxla.ParseError):
            pyxla.parse(text[:length])


def test_a_module_whose_entry_was_cut_off_is_refused():
    with pytest.raises(pyxla.ParseError, match="ends early: expected the ENTRY computation"):
        pyxla.parse("HloModule m, entry_computation_layout={(f32[4]{0})->f32[]}" + PLUS)


def test_compressed_data_that_is_cut_or_endless_is_refused(monkeypatch):
    with pytest.raises(pyxla.ParseError, match="gzip data is cut short"):
        pyxla.parse(gzip.compress(SAMPLES["folds"].encode())[:-30])
    monkeypatch.setattr(unwrapping, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(pyxla.ParseError, match="unpacks to more than 1,000 bytes"):
        pyxla.parse(gzip.compress(bytes(2000)))


def test_what_is_unknown_or_left_out_is_planned_and_refused_by_name(backend):
    with pytest.warns(UserWarning, match="the opcode frobnicate is unknown"):
        unknown = pyxla.parse(module("x = f32[9] parameter(0)\n y = f32[9] frobnicate(x), level=3"))
    attribute = pyxla.parse(module("x = f32[9] parameter(0)\n y = f32[9] negate(x), saturate=true"))
    elided = pyxla.parse(module("x = f32[9] parameter(0)\n y = f32[9] constant({...})"))
    for read, message in (unknown, "frobnicate"), (attribute, "saturate"), (elided, "xla_dump_large_constants"):
        for each in read, pyxla.parse(read.to_proto()):
            assert pyxla.plan(each).memory_analysis().output_size_in_bytes == 36
            with pytest.raises(pyxla.UnsupportedError, match=f"%y.*{message}"):
                pyxla.compile(each, backend=backend)


TOKEN = re.compile(r"[\w.\-]+|\s+|.")
ODD_TOKENS = ["0", "-1", "1", "2", "64", str(2**63), "()", "{}", "{0}", "token[]", "f32[]", '"', "/*", "\n", "...", "é"]
ALL_TOKENS = sorted({token for text in SAMPLES.values() for token in TOKEN.findall(text)})


def damaged_text(text, generator):
    tokens = TOKEN.findall(text)
    for _ in range(generator.choice([1, 1, 1, 2, 4])):
        at = generator.choice([i for i, token in enumerate(tokens) if token.strip()])
        alike = [token for token in tokens if token[:1].isdigit() == tokens[at][0].isdigit() and token[:1].isalnum()]
        tokens[at] = generator.choice(generator.choice([[""], ODD_TOKENS, ALL_TOKENS, alike, alike, alike]) or [""])
    return "".join(tokens)


def damaged_bytes(data, generator):
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 4])):
        at = generator.randrange(len(data))
        data[at] = generator.choice([0, 1, 2, 127, 255, data[at] ^ 1, data[at] ^ 8, generator.randrange(256)])
    return bytes(data)


def use(source):
    """Do all that can be done without running. What is printed must read back."""
    try:
        read = pyxla.parse(source)
    except pyxla.Error as error:
        assert len(str(error)) < 2000
        return
    with contextlib.suppress(pyxla.UnsupportedError):
        assert pyxla.parse(read.to_text()).to_text() == read.to_text()
    with contextlib.suppress(pyxla.UnsupportedError):
        pyxla.parse(read.to_proto())
    report = pyxla.plan(read).memory_report()
    assert str(report) and report.to_json()


@pytest.mark.parametrize("name", [*SAMPLES, *TERSE])
def test_damage_gives_a_module_or_an_error(name):
    text, generator = (SAMPLES | TERSE)[name], random.Random(name)
    proto = pyxla.parse(text).to_proto()
    for _ in range(ROUNDS):
        use(damaged_text(text, generator))
        use(damaged_bytes(proto, generator))
