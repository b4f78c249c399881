"""Vectors of float32 that compiled code keeps in registers, with arithmetic, comparisons and `where` lane by lane.

Left to itself, the compiler vectorises one loop at a time and stores every partial sum. A product of small matrices
needs eight sums held in registers, which has to be spelled out. LLVM fits these vectors to any processor.

No sum is reordered, so a result depends only on the number of lanes. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from fairbench.compiling import compiler

# The kernel allocates nothing, so it need not count references.
_OPTIONS: dict[str, Any] = {"watching": Path(__file__).parent, "_nrt": False, "no_cfunc_wrapper": True}
entry = compiler("networks and neighbours", **_OPTIONS)
# For a function that only compiled code calls. The means to call it from Python would take longer to compile than it.
compiled = compiler("networks and neighbours", no_cpython_wrapper=True, **_OPTIONS)

_FEATURES = get_host_cpu_features() if (_chosen := vars(config)["CPU_FEATURES"]) is None else _chosen
LANES = 16 if "+avx512f" in _FEATURES else 8  # one register
WIDE = 2 * LANES

intrinsic: Any = extending.intrinsic  # its stubs take the typing context for an argument that callers give
Vector = Any  # for annotations: it exists only in compiled code
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, lanes: int, element: ir.Type = _FLOAT) -> None:
        self.lanes, self.machine = lanes, ir.VectorType(element, lanes)
        super().__init__(f"Vector({lanes} x {element})")


# A vector is held as the machine's own type, and so in registers.
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.machine))


def _pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """A vector of these `lanes` of two others, which are numbered as one."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(lanes)), list(lanes)))


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: int) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(kind, _Vector):
        return value
    number = context.cast(builder, value, kind, types.float32)
    single = builder.insert_element(ir.Constant(ir.VectorType(_FLOAT, 1), None), number, _INDEX(0))
    return _pick(builder, single, single, [0] * lanes)


def _call(builder: Any, name: str, result: ir.Type, *operands: Any) -> Any:
    """Call one of LLVM's own functions."""
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), operands)


def _operation(result: types.Type) -> Callable[..., Any]:
    """A decorator that turns `emit(builder, *operands)` into a function for compiled code, which gives a `result`.

    Where a call begins with a matrix, a row and a column, `emit` gets that cell's address in their place.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind, operands = signature.args[0][0], cgutils.unpack_tuple(builder, arguments[0])
            if isinstance(kind, types.Array):
                assert (kind.dtype, kind.layout) == (types.float32, "C")
                matrix = context.make_array(kind)(context, builder, operands[0])
                indices = [builder.sext(index, cgutils.intp_t) for index in operands[1:3]]
                operands[:3] = [cgutils.get_item_pointer(context, builder, kind, matrix, indices)]
            return emit(builder, *operands)

        return intrinsic(lambda _, *kinds: (result(types.StarArgTuple(kinds)), lower))

    return define


def _loader(vector: _Vector) -> Any:
    """load(matrix, row, column) is matrix[row, column : column + lanes]."""
    pointer = vector.machine.as_pointer()
    return _operation(vector)(lambda builder, address: builder.load(builder.bitcast(address, pointer), align=4))


# Nearly all of the kernel works on wide vectors.
load, load_register, load_four = map(_loader, map(_Vector, (WIDE, LANES, 4)))


@_operation(types.void)
def store(builder: Any, address: Any, vector: Any) -> None:
    """store(matrix, row, column, vector) sets matrix[row, column : column + lanes]."""
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


@_operation(types.void)
def prefetch(builder: Any, address: Any) -> None:
    """prefetch(matrix, row, column) has that cell brought to the cache, without waiting for it."""
    _call(builder, "prefetch.p0", ir.VoidType(), address, _INDEX(0), _INDEX(2), _INDEX(1))  # data to read soon


@intrinsic(prefer_literal=True)
def zeros(_: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = _Vector(lanes.literal_value)
    return vector(lanes), lambda *_: ir.Constant(vector.machine, None)


@_operation(types.float32)
def lowest(builder: Any, vector: Any) -> Any:
    """As `np.nanmin`, for a wide vector."""
    return _call(builder, f"vector.reduce.fmin.v{WIDE}f32", _FLOAT, vector)


@_operation(_Vector(4))
def sums(builder: Any, *registers: Any) -> Any:
    """Each of four registers' total, as one vector of four. Together they take a third of the shuffles."""

    def fold(left: Any, right: Any, kept: Sequence[int], gap: int) -> Any:
        """Those lanes of two vectors plus the ones `gap` further on."""
        return builder.fadd(*(_pick(builder, left, right, [lane + step for lane in kept]) for step in (0, gap)))

    # The first two rounds stay within each four lanes, where shuffles are quickest.
    kept = [four + lane for four in range(0, LANES, 4) for lane in (0, 2, LANES, LANES + 2)]
    upper, lower = (fold(registers[at], registers[at + 1], kept, 1) for at in (0, 2))
    total = fold(upper, lower, kept, 1)
    while (half := total.type.count // 2) >= 4:
        total = fold(total, total, range(half), half)
    return total


@_operation(types.UniTuple(_Vector(4), 4))
def transposed(builder: Any, *rows: Any) -> Any:
    """The columns of the square that has these four vectors of four as its rows."""
    upper, lower = (_pick(builder, rows[at], rows[at + 1], range(8)) for at in (0, 2))
    return cgutils.pack_array(builder, [_pick(builder, upper, lower, range(column, 16, 4)) for column in range(4)])


def multiply_add(factor: Vector, other: Vector, total: Vector) -> Vector:
    """factor × other + total, in one instruction where the processor has it."""


def where(condition: Vector, then: Vector, otherwise: Vector) -> Vector:
    """As `np.where`."""


def _define(function: Any, operands: int, emit: Callable[..., Any], element: ir.Type = _FLOAT) -> None:
    """Let compiled code call `function` on vectors, or on vectors and numbers. It gives a vector of `element`."""

    def result(*kinds: Any) -> _Vector | None:
        lanes = {kind.lanes for kind in kinds if isinstance(kind, _Vector)}
        return _Vector(lanes.pop(), element) if len(lanes) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *each, signature.return_type.lanes) for each in pairs))

    # Numba reads the number of operands from the typing function's own signature.
    typers: Any = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    type_callable(function)(lambda _: typers[operands - 1])
    for kinds in product((_Vector, types.Number), repeat=operands):
        if _Vector in kinds:
            lower_builtin(function, *kinds)(lower)


def _built_in(name: str) -> Callable[..., Any]:
    return lambda builder, first, *rest: _call(builder, f"{name}.v{first.type.count}f32", first.type, first, *rest)


_define(operator.add, 2, ir.IRBuilder.fadd)
_define(operator.sub, 2, ir.IRBuilder.fsub)
_define(operator.mul, 2, ir.IRBuilder.fmul)
_define(operator.truediv, 2, ir.IRBuilder.fdiv)
_define(operator.lt, 2, lambda builder, left, right: builder.fcmp_ordered("<", left, right), ir.IntType(1))
_define(operator.gt, 2, lambda builder, left, right: builder.fcmp_ordered(">", left, right), ir.IntType(1))
_define(where, 3, ir.IRBuilder.select)
_define(multiply_add, 3, _built_in("fmuladd"))
_define(abs, 1, _built_in("fabs"))
