"""One step of each optimizer. The formulas are those of TensorFlow's CPU kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyxla.plugin import Instruction
from pyxla_tensorflow.resources import SPARSE_OPTIMIZERS
from pyxla_tensorflow.resources.lowering import LOWERINGS, Handle, lowering
from pyxla_tensorflow.rules import indexing, padded
from pyxla_tensorflow.site import Site
from pyxla_tensors.tensor import Tensor

_DROPPED = -1  # A scatter leaves out an index that is out of range.


def _average(average: Handle, value: Tensor, decay: Tensor) -> Tensor:
    """Move an exponential average towards `value`."""
    new: Tensor = average.state + (value - average.state) * (1 - decay)
    average.state = new
    return new


def _shrunk(x: Tensor, l1: Tensor, scale: Tensor) -> Tensor:
    """x moved towards zero by `l1 * scale`, and no further."""
    return (l1 > 0).where(x.sign() * (abs(x) - l1 * scale).maximum(0), x)


@lowering("ResourceApplyGradientDescent")
def _gradient_descent(site: Site, var: Handle, rate: Tensor, gradient: Tensor) -> None:
    var.state -= gradient * rate


@lowering("ResourceApplyProximalGradientDescent")
def _proximal_gradient_descent(site: Site, var: Handle, rate: Tensor, l1: Tensor, l2: Tensor, gradient: Tensor) -> None:
    var.state = _shrunk(var.state - gradient * rate, l1, rate) / (1 + l2 * rate)


@lowering("ResourceApplyMomentum")
def _momentum(site: Site, var: Handle, velocity: Handle, rate: Tensor, gradient: Tensor, momentum: Tensor) -> None:
    velocity.state = velocity.state * momentum + gradient
    var.state -= (gradient + velocity.state * momentum if site.get("use_nesterov", False) else velocity.state) * rate


@lowering("ResourceApplyKerasMomentum")
def _keras_momentum(
    site: Site, var: Handle, velocity: Handle, rate: Tensor, gradient: Tensor, momentum: Tensor
) -> None:
    velocity.state = velocity.state * momentum - gradient * rate
    var.state += velocity.state * momentum - gradient * rate if site.get("use_nesterov", False) else velocity.state


@lowering("ResourceApplyAdagradV2")
def _adagrad_v2(site: Site, var: Handle, squares: Handle, rate: Tensor, epsilon: Tensor, gradient: Tensor) -> None:
    squares.state = squares.state + gradient * gradient if site.get("update_slots", True) else squares.state
    var.state -= gradient * rate / (squares.state.sqrt() + epsilon)


@lowering("ResourceApplyAdagrad")
def _adagrad(site: Site, var: Handle, squares: Handle, rate: Tensor, gradient: Tensor) -> None:
    _adagrad_v2(site, var, squares, rate, rate.like(0), gradient)


@lowering("ResourceApplyProximalAdagrad")
def _proximal_adagrad(
    site: Site, var: Handle, squares: Handle, rate: Tensor, l1: Tensor, l2: Tensor, gradient: Tensor
) -> None:
    squares.state += gradient * gradient
    _proximal_gradient_descent(site, var, rate * squares.state.rsqrt(), l1, l2, gradient)


@lowering("ResourceApplyAdagradDA")
def _adagrad_dual_average(
    site: Site,
    var: Handle,
    total: Handle,
    squares: Handle,
    gradient: Tensor,
    rate: Tensor,
    l1: Tensor,
    l2: Tensor,
    step: Tensor,
) -> None:
    total.state += gradient
    squares.state += gradient * gradient
    step = step.astype(rate.dtype)
    var.state = -rate * _shrunk(total.state, l1, step) / (l2 * step * rate + squares.state.sqrt())


@lowering("ResourceApplyAdadelta")
def _adadelta(
    site: Site,
    var: Handle,
    squares: Handle,
    updates: Handle,
    rate: Tensor,
    decay: Tensor,
    epsilon: Tensor,
    gradient: Tensor,
) -> None:
    update = (updates.state + epsilon).sqrt() * (_average(squares, gradient * gradient, decay) + epsilon).rsqrt()
    update *= gradient
    var.state -= update * rate
    _average(updates, update * update, decay)


@lowering("ResourceApplyRMSProp")
def _rms_prop(
    site: Site, var: Handle, squares: Handle, velocity: Handle, *operands: Tensor, center: Tensor | int = 0
) -> None:
    rate, decay, momentum, epsilon, gradient = operands
    variance = _average(squares, gradient * gradient, decay) - center * center
    velocity.state = velocity.state * momentum + gradient * rate / (variance + epsilon).sqrt()
    var.state -= velocity.state


@lowering("ResourceApplyCenteredRMSProp")
def _centered_rms_prop(
    site: Site, var: Handle, mean: Handle, squares: Handle, velocity: Handle, *operands: Tensor
) -> None:
    _, decay, _, _, gradient = operands
    _rms_prop(site, var, squares, velocity, *operands, center=_average(mean, gradient, decay))


@lowering("ResourceApplyAdam")
def _adam(site: Site, var: Handle, m: Handle, v: Handle, *operands: Tensor, largest_v: Handle | None = None) -> None:
    beta1_power, beta2_power, rate, beta1, beta2, epsilon, gradient = operands
    direction, scale = _average(m, gradient, beta1), _average(v, gradient * gradient, beta2)
    if site.get("use_nesterov", False):
        direction = gradient * (1 - beta1) + beta1 * direction
    if largest_v:
        largest_v.state = scale = scale.maximum(largest_v.state)
    var.state -= direction * (rate * (1 - beta2_power).sqrt() / (1 - beta1_power)) / (scale.sqrt() + epsilon)


@lowering("ResourceApplyAdamWithAmsgrad")
def _amsgrad(site: Site, var: Handle, m: Handle, v: Handle, largest_v: Handle, *operands: Tensor) -> None:
    _adam(site, var, m, v, *operands, largest_v=largest_v)


@lowering("ResourceApplyAdaMax")
def _adamax(site: Site, var: Handle, m: Handle, v: Handle, *operands: Tensor) -> None:
    beta1_power, rate, beta1, beta2, epsilon, gradient = operands
    v.state = (beta2 * v.state).maximum(abs(gradient))
    var.state -= rate / (1 - beta1_power) * (_average(m, gradient, beta1) / (v.state + epsilon))


@lowering("ResourceApplyAddSign")
def _add_sign(
    site: Site, var: Handle, m: Handle, rate: Tensor, alpha: Tensor, sign_decay: Tensor, beta: Tensor, gradient: Tensor
) -> None:
    agreement = gradient.sign() * _average(m, gradient, beta).sign()
    var.state -= rate * (alpha + sign_decay * agreement) * gradient


@lowering("ResourceApplyPowerSign")
def _power_sign(
    site: Site,
    var: Handle,
    m: Handle,
    rate: Tensor,
    log_base: Tensor,
    sign_decay: Tensor,
    beta: Tensor,
    gradient: Tensor,
) -> None:
    agreement = gradient.sign() * _average(m, gradient, beta).sign()
    var.state -= rate * (log_base * sign_decay * agreement).exp() * gradient


@lowering("ResourceApplyFtrlV2")
def _ftrl_v2(site: Site, var: Handle, squares: Handle, linear: Handle, *operands: Tensor) -> None:
    gradient, rate, l1, l2, l2_shrinkage, rate_power = operands
    # With this attribute `linear` is kept multiplied by the rate, which lets the rate be zero.
    times, over = (rate, rate.like(1)) if site.get("multiply_linear_by_lr", False) else (rate.like(1), rate)
    old_scale = squares.state**-rate_power
    squares.state += gradient * gradient
    scale = squares.state**-rate_power
    linear.state += (gradient + 2 * l2_shrinkage * var.state) * times - (scale - old_scale) / over * var.state
    exceeds = abs(linear.state) > l1 * times
    var.state = exceeds.where((linear.state.sign() * l1 * times - linear.state) / (scale / over + 2 * l2 * times), 0)


@lowering("ResourceApplyFtrl")
def _ftrl(
    site: Site,
    var: Handle,
    squares: Handle,
    linear: Handle,
    gradient: Tensor,
    rate: Tensor,
    l1: Tensor,
    l2: Tensor,
    rate_power: Tensor,
) -> None:
    _ftrl_v2(site, var, squares, linear, gradient, rate, l1, l2, rate.like(0), rate_power)


@lowering(" ".join(f"ResourceSparseApply{each}" for each in SPARSE_OPTIMIZERS.split()))
def _on_rows(site: Site, *inputs: Any) -> None:
    """The same step for the rows that the indices name. Those are the last input that is not a scalar.

    A row that is named several times takes a step for each. So the first turn is for every row's first index, the next
    for the second of those that have one, and so on.
    """
    handles = [each for each in inputs if isinstance(each, Handle)]
    operands = [each for each in inputs if isinstance(each, Tensor)]
    indices = operands.pop(max(position for position, each in enumerate(operands) if each.rank))
    site.require_indices(indices, handles[0].state.shape[0])

    def step(states: Sequence[Tensor], targets: Tensor) -> list[Tensor]:
        picked = (site.unwrap(indexing.gather(each, indices, 0)) for each in states)
        rows = [Handle(site, each.resource, state) for each, state in zip(handles, picked, strict=True)]
        LOWERINGS[site.op.replace("Sparse", "")](site, *rows, *operands)
        pairs = zip(states, rows, strict=True)
        return [indexing.scatter(whole, targets.expand_dims(1), part.state, "Update") for whole, part in pairs]

    states = [each.state for each in handles]
    if (count := site.get(indexing.ROW_COUNT, None)) is not None:  # They come from Unique.
        states = step(states, (indices.iota(indices.shape, 0) < count).where(indices, _DROPPED))
    elif indices.size:
        turns = padded.earlier_equals(indices)
        last = turns.reduce("maximum")

        def take_turn(state: Sequence[Instruction]) -> list[Instruction]:
            turn, *before = map(site.wrap, state)
            return site.unwrap([turn + 1, *step(before, turns.equals(turn).where(indices, _DROPPED))])

        start = site.unwrap([last.like(0), *states])
        _, *states = site.build.loop(lambda state: (site.wrap(state[0]) <= last).instruction, take_turn, start)
    for handle, state in zip(handles, states, strict=True):
        handle.state = state
