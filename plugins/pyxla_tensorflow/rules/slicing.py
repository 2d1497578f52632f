"""Slices in all the forms of Python's indexing, and padding. A start may be found while running, but not a size."""

from __future__ import annotations

from pyxla import ElementType, UnsupportedError, VerifyError
from pyxla_tensorflow.site import InvalidNodeError, Site, rule
from pyxla_tensors.affine import known_entries
from pyxla_tensors.slicing import Selection, entry
from pyxla_tensors.tensor import Tensor, concatenate


def _sizes(vector: Tensor) -> list[int]:
    entries = known_entries(vector)
    return vector.ints() if None in entries else [each or 0 for each in entries]


def _offset(site: Site, start: Tensor, size: int, extent: int) -> Tensor:
    site.require_indices(start, extent - size + 1, "the start of the slice")
    return start.astype(ElementType.S32)


def _select(site: Site, shape: tuple[int, ...], begin: Tensor, end: Tensor, strides: Tensor) -> Selection:
    """What `x[...]` selects. Entry i of the three vectors, and bit i of each mask, spell item i in the brackets."""

    def has(mask: str, index: int) -> bool:
        return bool(site.get(f"{mask}_mask", 0) >> index & 1)

    selection, steps = Selection([], {}, []), strides.ints()

    def keep_whole(count: int) -> None:
        extents = shape[len(selection.ranges) :][:count]
        selection.ranges.extend(map(range, extents))
        selection.shape.extend(extents)

    for index, step in enumerate(steps):
        axis = len(selection.ranges)
        if has("ellipsis", index):
            later_axes = sum(not has("new_axis", later) for later in range(index + 1, len(steps)))
            keep_whole(len(shape) - axis - later_axes)
            continue
        if has("new_axis", index):
            selection.shape.append(1)
            continue
        extent, first, last = shape[axis], entry(begin, index), entry(end, index)
        if has("shrink_axis", index):
            if first.value is not None and -extent <= int(first) < extent:
                selection.ranges.append(range(int(first) % extent, int(first) % extent + 1))
            else:
                selection.offsets[axis] = _offset(site, (first < 0).where(first + extent, first), 1, extent)
                selection.ranges.append(range(1))
            continue
        bounds = [None if has("begin", index) else first, None if has("end", index) else last]
        if all(each is None or each.value is not None for each in bounds):
            start, stop = (None if each is None else int(each) for each in bounds)
            chosen = range(extent)[start:stop:step]
        else:
            size = known_entries(end - begin)[index]
            if size is None or size < 0 or None in bounds or step < 0:
                raise UnsupportedError("the size of this slice depends on the inputs, the variables or a loop's step")
            chosen = range(0, size, step)
            # It counts from the end only if both bounds do. x[-2:0] does not have two items, so it must fail.
            selection.offsets[axis] = _offset(site, (first < -size).where(first + extent, first), size, extent)
        selection.ranges.append(chosen)
        selection.shape.append(len(chosen))
    keep_whole(len(shape))
    return selection


@rule("StridedSlice")
def _strided_slice(site: Site, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    return _select(site, x.shape, begin, end, strides).read(x)


@rule("TensorStridedSliceUpdate")
def update_slice(site: Site, x: Tensor, *operands: Tensor) -> Tensor:
    begin, end, strides, value = operands
    return _select(site, x.shape, begin, end, strides).write(x, value)


@rule("StridedSliceGrad")
def _strided_slice_gradient(
    site: Site, shape: Tensor, begin: Tensor, end: Tensor, strides: Tensor, dy: Tensor
) -> Tensor:
    selection = _select(site, tuple(shape.ints()), begin, end, strides)
    if list(dy.shape) != selection.shape:
        raise InvalidNodeError(f"the gradient must have the shape {selection.shape}")
    if selection.offsets or not dy.size:
        return selection.write(dy.full(0, shape.ints()), dy)
    pairs = zip(selection.rising, shape.ints(), strict=True)
    padding = [(each.start, extent - 1 - each[-1], each.step - 1) for each, extent in pairs]
    return dy.reshape(map(len, selection.ranges)).reverse(selection.backwards).pad(padding)


@rule("Slice")
def _slice(site: Site, x: Tensor, begin: Tensor, sizes: Tensor) -> Tensor:
    selection = Selection([], {}, [])
    for axis, (extent, size) in enumerate(zip(x.shape, _sizes(sizes), strict=True)):
        first = entry(begin, axis)
        if first.value is None and size >= 0:
            selection.offsets[axis] = _offset(site, first, size, extent)
            selection.ranges.append(range(size))
        else:
            selection.ranges.append(range(int(first), extent if size < 0 else int(first) + size))
            if not 0 <= selection.ranges[-1].start <= selection.ranges[-1].stop <= extent:
                raise VerifyError(f"the slice is outside of {x.instruction.shape} along the axis {axis}")
    selection.shape.extend(map(len, selection.ranges))
    return selection.read(x)


@rule("Pad PadV2")
def _pad(site: Site, x: Tensor, paddings: Tensor, value: Tensor | int = 0) -> Tensor:
    """In the gradient of a slice that moves, only the sum of the two paddings of an axis is known."""
    totals = [] if paddings.value is not None else known_entries(paddings.take(0, 1) + paddings.take(1, 1))
    if not totals or None in totals:
        return x.pad(paddings.known().tolist(), value)
    shape = [extent + (total or 0) for extent, total in zip(x.shape, totals, strict=True)]
    offsets = {d: _offset(site, entry(paddings.take(0, 1), d), x.shape[d], shape[d]) for d in range(x.rank)}
    return Selection(list(map(range, x.shape)), offsets, list(x.shape)).write(x.full(value, shape), x)


@rule("XlaDynamicSlice")
def _dynamic_slice(site: Site, x: Tensor, starts: Tensor, sizes: Tensor) -> Tensor:
    corner = [starts.take(d).instruction for d in range(x.rank)]
    return x.wrap(x.build.dynamic_slice(x.instruction, corner, sizes.ints()))


@rule("XlaDynamicUpdateSlice")
def _dynamic_update_slice(site: Site, x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    corner = [starts.take(d).instruction for d in range(x.rank)]
    return x.wrap(x.build.dynamic_update_slice(x.instruction, update.instruction, corner))


@rule("Roll")
def _roll(site: Site, x: Tensor, shifts: Tensor, axes: Tensor) -> Tensor:
    if not x.size:
        return x
    for index, axis in enumerate(map(x.axis, axes.ints())):
        extent, shift = x.shape[axis], entry(shifts.reshape([-1]), index)
        start = (extent - shift.remainder(extent)).remainder(extent)
        if start.value is not None:
            x = concatenate([x.slice(axis, int(start), extent), x.slice(axis, 0, int(start))], axis)
        else:
            corner = [start.instruction if d == axis else 0 for d in range(x.rank)]
            x = x.wrap(x.build.dynamic_slice(concatenate([x, x], axis).instruction, corner, x.shape))
    return x
