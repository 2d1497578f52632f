"""Random numbers, bit for bit as TensorFlow's CPU kernels draw them.

The generator is Philox 4x32: ten rounds that turn a key of two words and a counter of four into four random words.
"""

from __future__ import annotations

import math
import zlib
from typing import Any

import numpy as np

from pyxla import ElementType, Shape, UnsupportedError
from pyxla_tensorflow.rules.variables import perform
from pyxla_tensorflow.site import Site, rule
from pyxla_tensors.indexing import running
from pyxla_tensors.tensor import Tensor, concatenate, stack

U32, U64 = ElementType.U32, ElementType.U64

_PHILOX, _AUTOMATIC = 1, 3
_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_SEED_KEY = 0x02461E29_3EC8F720  # scrambles a stateless operation's seed
_STEP_PER_SAMPLE = 256  # how far a draw moves a generator's counter
_CANDIDATES = 16  # for 4 truncated samples; too few once in 10**14 times
_MANTISSA_BITS = {ElementType.F16: 10, ElementType.BF16: 7, ElementType.F32: 23, ElementType.F64: 52}


def _halves(x: Tensor) -> list[Tensor]:
    return [x.astype(U32), (x >> 32).astype(U32)]


def _joined(low: Tensor, high: Tensor) -> Tensor:
    return low.astype(U64) | high.astype(U64) << 32


def _philox(key: Tensor, counter_low: Tensor, counter_high: Tensor) -> list[Tensor]:
    keys, words = _halves(key), _halves(counter_low) + _halves(counter_high)
    for _ in range(10):
        (low0, high0), (low1, high1) = (_halves(words[2 * i].astype(U64) * _MULTIPLIERS[i]) for i in range(2))
        words = [high1 ^ words[1] ^ keys[0], low1, high0 ^ words[3] ^ keys[1], low0]
        keys = [each + step for each, step in zip(keys, _KEY_STEPS, strict=True)]
    return words


def _advanced(counter: Tensor, by: Tensor) -> tuple[Tensor, Tensor]:
    low = counter.take(0) + by
    return low, counter.take(1) + (low < by).astype(U64)


def skipped(state: Tensor, samples: Tensor) -> Tensor:
    """A generator's state, which begins with its counter, after drawing so many samples."""
    counter = stack(_advanced(state, samples.astype(U64).reshape(()) * _STEP_PER_SAMPLE))
    return concatenate([counter, state.slice(0, 2, state.size)], 0)


def require_philox(algorithm: Tensor) -> None:
    if int(algorithm) not in (_PHILOX, _AUTOMATIC):
        raise UnsupportedError("pyxla has only the Philox generator")


def _unit_float(bits: Tensor, dtype: ElementType) -> Tensor:
    """Random bits as the mantissa of a number in [1, 2), less one."""
    unsigned = ElementType.integer(dtype.bits, signed=False)
    mantissa = bits.astype(unsigned) & ((1 << _MANTISSA_BITS[dtype]) - 1)
    one = bits.like(1).astype(dtype).view(unsigned)
    return (mantissa | one).view(dtype) - 1


def _normal(words: list[Tensor], dtype: ElementType) -> list[Tensor]:
    """Box and Muller's method, which makes two samples of two."""
    uniform = [_unit_float(each, dtype if dtype.bits == 64 else ElementType.F32) for each in words]
    samples = []
    for first, second in zip(uniform[::2], uniform[1::2], strict=True):
        radius, angle = (-2 * first.maximum(1e-7).log()).sqrt(), second * (2 * math.pi)
        samples += [radius * angle.apply("sine"), radius * angle.apply("cosine")]
    return samples


def _group_size(dtype: ElementType) -> int:
    """How many samples one value of the counter gives."""
    return 2 if dtype.bits == 64 else 4


def _words(key: Tensor, counter: Tensor, offsets: Tensor, dtype: ElementType) -> list[Tensor]:
    """The random bits of each of the samples that one value of the counter gives."""
    words = _philox(key.reshape(()), *_advanced(counter, offsets))
    if dtype.bits < 64:
        return words
    a, b, c, d = words
    return [_joined(b, a), _joined(d, c)] if dtype.is_float else [_joined(a, b), _joined(c, d)]


def _truncated_normal(key: Tensor, counter: Tensor, groups: Tensor, dtype: ElementType) -> list[Tensor]:
    """Each group of samples has a stretch of the stream, and takes from it the first that lie within 2 of zero."""
    width = _group_size(dtype)
    offsets = groups.expand_dims(1) * (_STEP_PER_SAMPLE * width // 4) + groups.iota([_CANDIDATES // width], 0, U64)
    candidates = stack(_normal(_words(key, counter, offsets, dtype), dtype), 2).reshape((groups.size, _CANDIDATES))
    is_taken = abs(candidates) < 2
    numbers = running(is_taken.astype(ElementType.S32), "add", axis=1)
    return [(is_taken & numbers.equals(number + 1)).where(candidates, 0).sum([1]) for number in range(width)]


def _draw(site: Site, shape: Tensor, key: Tensor, counter: Tensor, *bounds: Tensor) -> Tensor:
    dtype = bounds[0].dtype if bounds else site.get("dtype", U64 if "FullInt" in site.op else ElementType.F32)
    count = math.prod(shape.ints())
    groups = key.iota([-(-count // _group_size(dtype))], 0, U64)
    words = _words(key, counter, groups, dtype)
    if "Normal" in site.op:
        samples = _truncated_normal(key, counter, groups, dtype) if "Truncated" in site.op else _normal(words, dtype)
    elif dtype.is_float:
        samples = [_unit_float(each, dtype) for each in words]
    elif bounds:
        low, high = bounds
        site.require(low < high, "the range is empty")
        samples = [low + each.remainder((high - low).astype(each.dtype)).astype(dtype) for each in words]
    else:
        samples = words
    return stack(samples, 1).astype(dtype).reshape([-1]).slice(0, 0, count).reshape(shape.ints())


@rule("StatelessRandomGetAlg")
def _algorithm(site: Site) -> Any:
    return np.int32(_PHILOX)


@rule("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg")
def _key_and_counter(site: Site, seed: Tensor) -> list[Any]:
    seed = seed.astype(ElementType.S64).astype(U64)
    words = _philox(seed.like(_SEED_KEY), seed.take(0), seed.take(1))
    return [_joined(*words[:2]).reshape([1]), stack([seed.like(0), _joined(*words[2:])]), _algorithm(site)]


@rule("StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessRandomUniformIntV2 StatelessRandomUniformFullIntV2")
@rule("StatelessTruncatedNormalV2")
def _from_key(site: Site, shape: Tensor, key: Tensor, counter: Tensor, algorithm: Tensor, *bounds: Tensor) -> Tensor:
    require_philox(algorithm)
    return _draw(site, shape, key, counter, *bounds)


@rule("StatelessRandomUniform StatelessRandomNormal StatelessRandomUniformInt StatelessRandomUniformFullInt")
@rule("StatelessTruncatedNormal")
def _from_seed(site: Site, shape: Tensor, seed: Tensor, *bounds: Tensor) -> Tensor:
    key, counter, _ = _key_and_counter(site, seed)
    return _draw(site, shape, key, counter, *bounds)


@rule("RandomUniform RandomStandardNormal RandomUniformInt TruncatedNormal", stateful=True)
def _from_own_counter(site: Site, shape: Tensor, *bounds: Tensor) -> Tensor:
    """The node's counter becomes a variable. Where TensorFlow would pick a seed by chance, its name gives one."""
    assert site.walk
    name = "/".join([*(each.name for each in site.walk.callers[-1:]), site.name, ".counter"])
    key, stream = (site.get(seed, 0) % 2**64 for seed in ("seed", "seed2"))
    key = key if key or stream else zlib.crc32(name.encode())
    variable = site.build.variable(name, Shape(U64, (2,)), np.array([0, stream], np.uint64))
    counter = Tensor(site.build, site.build.state_of(variable))
    perform(site, variable, skipped(counter, site.constant(math.prod(shape.ints()))), op="AssignVariableOp")
    return _draw(site, shape, site.constant(key, U64), counter, *bounds)
