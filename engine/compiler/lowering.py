"""Machine code for a user's function that behaves as Python does.

Where Python would raise, or do what a machine number cannot (grow an integer, turn complex), the compiled code raises.
The run is then repeated in plain Python, which has the last word.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba.core import callconv, cgutils, ir, lowering, types

from tapewalk.engine.compiler import cached_calls, python_math
from tapewalk.engine.compiler.numpy_reductions import REPLACEMENTS
from tapewalk.engine.compiler.self_layout import SelfType
from tapewalk.engine.series_native import SeriesType
from tapewalk.jit.classes import FacadeType
from tapewalk.jit.functions import Routine, unsupported
from tapewalk.jit.intrinsics import emit_signal_check

_OVERFLOWING = {operator.add: "sadd", operator.sub: "ssub", operator.mul: "smul"}
_DIVIDING = (operator.truediv, operator.floordiv, operator.mod)
_TO_INTEGER = (int, round, math.floor, math.ceil, math.trunc)
_RETURNS_PLAIN = "tapewalk: it returns no number of NumPy's"
_TURNS_BETWEEN_SIGNALS = 1 << 14
_NUMPYS = (*REPLACEMENTS.values(), *cached_calls.CALLS.values())
_NUMBERS = (types.int64, types.float64, types.boolean, types.intc)


class PythonicLower(lowering.Lower):  # type: ignore[misc]
    def lower(self) -> None:
        statements = [statement for block in self.blocks.values() for statement in block.body]
        # Every attribute that needs a wider type is reported before the first of them stops the compilation.
        if not all([self._fits(statement) for statement in statements if isinstance(statement, ir.SetAttr)]):  # noqa: C419
            raise unsupported("an attribute changes its type")
        for statement in statements:
            self._refuse_if_unlike_python(statement)
        assignments = [statement for statement in statements if isinstance(statement, ir.Assign)]
        self._from_numpy = _variables(assignments, all, self._is_from_numpy)
        self._maybe_numpy = _variables(assignments, any, self._may_be_numpy)
        returned = {statement.value.name for statement in statements if isinstance(statement, ir.Return)}
        self.metadata[_RETURNS_PLAIN] = not returned & self._maybe_numpy
        self._turns = None
        super().lower()

    def _fits(self, statement: Any) -> bool:
        owner = self.typeof(statement.target.name)
        return not isinstance(owner, SelfType) or owner.slots.accept(
            statement.attr, types.unliteral(self.typeof(statement.value.name)), statement.loc
        )

    def _refuse_if_unlike_python(self, statement: Any) -> None:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            target, value = self.typeof(statement.target.name), self.typeof(statement.value.name)
            if (
                isinstance(target, types.List)
                and self.context.typing_context.unify_pairs(target.dtype, value) != target.dtype
            ):
                raise unsupported("a list holds values of several types", statement.loc)
        if not isinstance(statement, ir.Assign):
            return
        kind = types.unliteral(self.typeof(statement.target.name))
        number = kind.dtype if isinstance(kind, types.Array) else kind
        if isinstance(kind, types.Set | types.DictType | types.LiteralStrKeyDict):
            raise unsupported("it uses a dict or a set", statement.loc)
        if isinstance(number, types.Number) and number not in _NUMBERS:
            raise unsupported(f"it uses {number} numbers, which NumPy and Numba promote differently", statement.loc)
        if kind == types.boolean and _operation(statement.value) == "unary" and statement.value.fn is operator.invert:
            raise unsupported("~ on a bool gives -1 or -2 in Python; `not` is the negation", statement.loc)

    def _may_be_numpy(self, value: Any, found: set[str]) -> bool:
        """False only where Python surely holds a number of its own, and not one of NumPy's."""
        operation = _operation(value)
        if isinstance(value, ir.Var):
            return value.name in found
        if isinstance(value, ir.Const | ir.Global):
            return isinstance(value.value, np.generic)
        if operation in ("getitem", "static_getitem"):
            return not isinstance(self.typeof(value.value.name), SeriesType)
        if operation == "getattr":
            owner = self.typeof(value.value.name)
            if isinstance(owner, SelfType):
                return not owner.slots.is_plain_parameter(value.attr)
            return not isinstance(owner, FacadeType)
        if operation == "call":
            function = self.typeof(value.func.name)
            function, key = getattr(function, "function", function), getattr(function, "typing_key", None)
            if function in cached_calls.COMPARISONS.values():
                return False
            if isinstance(function, Routine):
                compiled = function.dispatcher.overloads[self.fndesc.calltypes[value].as_function().args]
                return not (compiled.metadata or {}).get(_RETURNS_PLAIN)
            if key in (int, float, bool, len) or _module(key) == "math":
                return False
            return key not in (abs, min, max) or any(variable.name in found for variable in value.args)
        is_arithmetic = operation in ("binop", "inplace_binop", "unary", "cast")
        return not is_arithmetic or any(variable.name in found for variable in value.list_vars())

    def _is_from_numpy(self, value: Any, found: set[str]) -> bool:
        """True only where Python surely holds one of NumPy's numbers."""
        if isinstance(value, ir.Var):
            return value.name in found
        operation = _operation(value)
        if operation in ("getitem", "static_getitem"):
            return isinstance(self.typeof(value.value.name), types.Array)
        if operation == "call":
            function = self.typeof(value.func.name)
            key = getattr(function, "typing_key", None)
            if isinstance(function, types.BoundFunction):
                return isinstance(function.this, types.Array) and key != "array.item"
            if key is not abs:
                return function in _NUMPYS or isinstance(key, np.ufunc) or _module(key) == "numpy"
        is_arithmetic = operation in ("binop", "inplace_binop", "unary", "call")
        return is_arithmetic and any(variable.name in found for variable in value.list_vars())

    def _load(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _run(self, function: Routine, variables: Any, kinds: Any, result: Any) -> Any:
        values = [self._load(*each) for each in zip(variables, kinds, strict=True)]
        value = function.emit(self.context, self.builder, kinds, values)
        return self.context.cast(self.builder, value, function.result_type(*kinds), result)

    def _raise_if(self, condition: Any, error: type[Exception], message: str) -> None:
        with cgutils.if_unlikely(self.builder, condition):
            self.call_conv.return_user_exc(self.builder, error, (message,))

    def _is_under(self, value: Any, bound: float) -> Any:
        size = self.builder.call(self.module.declare_intrinsic("llvm.fabs", [value.type]), [value])
        return self.builder.fcmp_ordered("<", size, llvm.DoubleType()(bound))

    def lower_binop(self, result: Any, expression: Any, function: Any) -> Any:
        operands, kind = (expression.lhs, expression.rhs), self.fndesc.calltypes[expression].return_type
        kinds = [types.unliteral(self.typeof(each.name)) for each in operands]
        if kinds == [types.boolean] * 2 and function in _OVERFLOWING and {v.name for v in operands} & self._maybe_numpy:
            raise unsupported(
                "these booleans may be NumPy's, whose True + True is True; write int(a) + int(b)", expression.loc
            )
        if expression.op == "inplace_binop" and all(isinstance(each, types.Array) for each in kinds):
            self._run(python_math.REFUSE_OVERLAP, operands, kinds, types.none)
        elif kind == types.int64 and function in _OVERFLOWING:
            add = getattr(self.builder, f"{_OVERFLOWING[function]}_with_overflow")
            overflowed = self.builder.extract_value(add(*(self._load(each, kind) for each in operands)), 1)
            self._raise_if(overflowed, OverflowError, "an integer beyond 64 bits")
        elif kind == types.int64 and function in (operator.pow, operator.lshift):
            return self._run(
                python_math.INTEGER_POWER if function is operator.pow else python_math.SHIFT,
                operands,
                (kind, kind),
                result,
            )
        elif kind == types.float64 and function is operator.pow:
            return self._run(python_math.POWER, operands, (kind, kind), result)
        elif kind == types.float64 and function in _DIVIDING and any(v.name in self._from_numpy for v in operands):
            # NumPy's numbers divide by zero without raising.
            raising, self.context.error_model = (
                self.context.error_model,
                callconv.create_error_model("numpy", self.context),
            )
            try:
                return super().lower_binop(result, expression, function)
            finally:
                self.context.error_model = raising
        return super().lower_binop(result, expression, function)

    def lower_call(self, result: Any, expression: Any) -> Any:
        key, arguments = getattr(self.typeof(expression.func.name), "typing_key", None), expression.args
        signature = self.fndesc.calltypes[expression]
        floats = [each for each, kind in zip(arguments, signature.args, strict=False) if kind == types.float64]
        if key in _TO_INTEGER and floats and signature.return_type != types.float64:
            fits = self._is_under(self._load(floats[0], types.float64), python_math.LARGEST)
            self._raise_if(self.builder.not_(fits), ValueError, "a float that is no 64-bit integer")
        elif key is round and floats and floats[0].name not in self._from_numpy:
            return self._run(
                python_math.ROUNDED, [*arguments, *dict(expression.kws).values()], (types.float64, types.int64), result
            )
        elif key in (min, max) and signature.return_type == types.float64:
            return self.context.cast(self.builder, self._extreme(key, arguments), types.float64, result)
        value = super().lower_call(result, expression)
        if _module(key) == "math" and result == types.float64:
            failed = self.builder.not_(self._is_under(value, math.inf))
            for argument in floats:
                failed = self.builder.and_(failed, self._is_under(self._load(argument, types.float64), math.inf))
            self._raise_if(failed, ValueError, "math domain or range error")
        return value

    def _extreme(self, function: Any, arguments: Any) -> Any:
        if len(arguments) == 1:
            return self._run(
                python_math.EXTREMES[function], arguments, (self.typeof(arguments[0].name),), types.float64
            )
        best, *others = (self._load(each, types.float64) for each in arguments)
        for other in others:
            best = self.builder.select(
                self.builder.fcmp_ordered("<" if function is min else ">", other, best), other, best
            )
        return best

    def lower_inst(self, statement: Any) -> None:
        """Let Ctrl-C through a loop that never ends."""
        if isinstance(statement, ir.Jump | ir.Branch) and self._jumps_back(statement):
            self._turns = self._turns or cgutils.alloca_once(self.builder, cgutils.intp_t)
            turns = self.builder.add(self.builder.load(self._turns), cgutils.intp_t(1))
            self.builder.store(turns, self._turns)
            due = cgutils.is_null(self.builder, self.builder.urem(turns, cgutils.intp_t(_TURNS_BETWEEN_SIGNALS)))
            with cgutils.if_unlikely(self.builder, due):
                emit_signal_check(self.context, self.builder)
        super().lower_inst(statement)

    def _jumps_back(self, statement: Any) -> bool:
        here = next(label for label, block in self.blocks.items() if block.body[-1] is statement)
        return any(target <= here for target in statement.get_targets())


def _variables(assignments: list[Any], quantifier: Any, test: Any) -> set[str]:
    """Those for which `all`, or `any`, of the values assigned pass a test that may ask about the others."""
    found: set[str] = set()
    while True:
        verdicts: dict[str, list[bool]] = {}
        for each in assignments:
            verdicts.setdefault(each.target.name, []).append(test(each.value, found))
        known, found = found, {name for name, verdict in verdicts.items() if quantifier(verdict)}
        if known == found:
            return found


def _operation(value: Any) -> str | None:
    return value.op if isinstance(value, ir.Expr) else None


def _module(function: Any) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]
