"""A numba type for 16 floats at once, which LLVM maps to whatever vector registers a CPU has.

numba's own vectoriser spends most of a loop over 32 or 64 entries on getting in and out. With lanes a kernel
walks along a row by `for at in range(0, size, LANES)`. Numbers and lanes mix in `+`, `-`, `*` and `/`.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

LANES = 16
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_PLACES = ir.Constant(_INTEGERS, list(range(LANES)))
_EXP_SERIES = tuple(np.float32(np.log(2) ** k / np.prod(range(1, k + 1))) for k in range(5, -1, -1))
# For a function that only kernels call. It may take and return lanes, and allocates nothing.
inlined = register_jitable(fastmath=True, error_model="numpy", forceinline=True, _nrt=False)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _repeated(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(vector, vector, _INTEGERS(None))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    return value if kind == _lanes else _repeated(builder, context.cast(builder, value, kind, types.float32))


def _define(function: Any, build: Callable[..., Any], result: Any = _lanes) -> None:
    """Let kernels call `function` on lanes, alone or beside a number. `build` writes its instructions."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return build(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    def typer(first: Any, second: Any = None) -> Any:
        return result if _lanes in (first, second) else None

    type_callable(function)(lambda _: typer)
    for kinds in [(_lanes,), (_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)]:
        lower_builtin(function, *kinds)(lower)


def total(lanes: Any) -> Any:
    """The sum of the lanes."""


def peak(lanes: Any) -> Any:
    """The largest of the lanes."""


def larger(first: Any, second: Any) -> Any:
    """The larger in each lane."""


def smaller(first: Any, second: Any) -> Any:
    """The smaller in each lane."""


def root(lanes: Any) -> Any:
    """The square roots."""


def _rounded(lanes: Any) -> Any:
    """The nearest whole numbers."""


def _two_to(lanes: Any) -> Any:
    """Two to whole powers within ±126."""


def _larger(builder: Any, first: Any, second: Any, sign: str = ">") -> Any:
    return builder.select(builder.fcmp_ordered(sign, first, second), first, second)


def _folded(builder: Any, lanes: Any, combine: Callable[..., Any]) -> Any:
    for step in (8, 4, 2, 1):
        order = ir.Constant(_INTEGERS, [place ^ step for place in range(LANES)])
        lanes = combine(builder, lanes, builder.shuffle_vector(lanes, lanes, order))
    return builder.extract_element(lanes, cgutils.int32_t(0))


def _build_two_to(builder: Any, powers: Any) -> Any:
    exponents = builder.add(builder.fptosi(powers, _INTEGERS), _INTEGERS(127))
    return builder.bitcast(builder.shl(exponents, _INTEGERS(23)), _FLOATS)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _form in (_name, f"i{_name}"):
        _define(getattr(operator, _form), getattr(ir.IRBuilder, _instruction))
_define(total, lambda builder, lanes: _folded(builder, lanes, ir.IRBuilder.fadd), types.float32)
_define(peak, lambda builder, lanes: _folded(builder, lanes, _larger), types.float32)
_define(larger, _larger)
_define(smaller, partial(_larger, sign="<"))
_define(_rounded, lambda builder, lanes: _call(builder, "rint.v16f32", _FLOATS, lanes))
_define(root, lambda builder, lanes: _call(builder, "sqrt.v16f32", _FLOATS, lanes))
_define(_two_to, _build_two_to)


@intrinsic
def filled(_: Any, value: Any) -> Any:
    """Lanes that all hold one number."""
    return _lanes(value), lambda context, builder, _, values: _as_lanes(context, builder, values[0], value)


@intrinsic
def within(_: Any, lanes: Any, first: Any, last: Any, other: Any) -> Any:
    """The lanes numbered `first` to `last`, and the number `other` in the rest."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        low, high = (_repeated(builder, builder.trunc(each, cgutils.int32_t)) for each in values[1:3])
        kept = builder.and_(builder.icmp_signed(">=", _PLACES, low), builder.icmp_signed("<=", _PLACES, high))
        return builder.select(kept, values[0], _as_lanes(context, builder, values[3], other))

    return _lanes(lanes, types.intp, types.intp, other), lower


def _access(context: Any, builder: Any, array: Any, values: Any) -> tuple[Any, Any, Any]:
    """The address of lanes in a matrix, whether they all lie in their row, and which of them do."""
    matrix, (row, at) = context.make_array(array)(context, builder, values[0]), values[1:3]
    size = builder.extract_value(matrix.shape, 1)
    address = builder.gep(matrix.data, [builder.add(builder.mul(row, size), at)])
    stored, left = ir.VectorType(context.get_data_type(array.dtype), LANES), builder.sub(size, at)
    whole = builder.icmp_signed(">=", left, left.type(LANES))
    inside = builder.icmp_signed("<", _PLACES, _repeated(builder, builder.trunc(left, cgutils.int32_t)))
    return builder.bitcast(address, stored.as_pointer()), whole, inside


def _masked(action: str, array: Any) -> str:
    return (
        f"masked.{action}.v16" + {"float32": "f32", "uint16": "i16", "bool": "i8"}[array.dtype.name] + ".p0"
    )


@intrinsic
def load(_: Any, array: Any, row: Any, at: Any) -> Any:
    """`array[row, at : at + LANES]` of a contiguous `memory_of`, with zeros past the row's end."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address, whole, inside = _access(context, builder, array, values)
        stored = address.type.pointee
        slot = cgutils.alloca_once(builder, stored)
        with builder.if_else(whole, likely=True) as (plainly, masked):
            with plainly:
                builder.store(builder.load(address, align=1), slot)
            with masked:
                arguments = address, cgutils.int32_t(1), inside, stored(None)
                builder.store(_call(builder, _masked("load", array), stored, *arguments), slot)
        found = builder.load(slot)
        if array.dtype == types.uint16:
            return builder.bitcast(builder.shl(builder.zext(found, _INTEGERS), _INTEGERS(16)), _FLOATS)
        return builder.uitofp(found, _FLOATS) if array.dtype == types.boolean else found

    return (_lanes(array, types.intp, types.intp), lower) if (array.ndim, array.layout) == (2, "C") else None


@intrinsic
def store(_: Any, array: Any, row: Any, at: Any, lanes: Any) -> Any:
    """Put lanes where `load` finds them. Those past the row's end are dropped."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        (address, whole, inside), value = _access(context, builder, array, values), values[3]
        if array.dtype == types.uint16:
            bits = builder.add(builder.bitcast(value, _INTEGERS), _INTEGERS(0x8000))
            value = builder.trunc(builder.lshr(bits, _INTEGERS(16)), address.type.pointee)
        with builder.if_else(whole, likely=True) as (plainly, masked):
            with plainly:
                builder.store(value, address, align=1)
            with masked:
                arguments = value, address, cgutils.int32_t(1), inside
                _call(builder, _masked("store", array), ir.VoidType(), *arguments)

    signature = types.none(array, types.intp, types.intp, _lanes)
    return (signature, lower) if (array.ndim, array.layout) == (2, "C") else None


@intrinsic
def prefetch(_: Any, array: Any, row: Any, at: Any) -> Any:
    """Start to bring the lanes that `load` finds into the cache."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.bitcast(_access(context, builder, array, values)[0], cgutils.voidptr_t)
        for_reading, to_keep, as_data = map(cgutils.int32_t, (0, 3, 1))
        _call(builder, "prefetch.p0", ir.VoidType(), address, for_reading, to_keep, as_data)

    return types.none(array, types.intp, types.intp), lower


@inlined
def add_to(array: Any, row: int, at: int, lanes: Any) -> None:
    """Add lanes to those that `load` finds."""
    store(array, row, at, load(array, row, at) + lanes)


@inlined
def exp(powers: Any) -> Any:
    """e to powers, to five digits. They count as within ±40, so that no product of two is subnormal."""
    doublings = smaller(larger(powers, -40), 40) * 1.442695041
    whole, series = _rounded(doublings), filled(0)
    for term in _EXP_SERIES:
        series = series * (doublings - whole) + term
    return series * _two_to(whole)
