"""What each of CPython's instructions does, from 3.11 on. A function with any other does not compile."""

import builtins
import dis
import operator
from types import GeneratorType
from typing import Any

from tapewalk.engine.compiler.bytecode import JUMPS, is_reassigned
from tapewalk.engine.compiler.frames import Closure, Frame, Variable
from tapewalk.engine.compiler.kinds import UNSET, Constant, Key
from tapewalk.engine.compiler.library import containers, iteration, keywords, text
from tapewalk.engine.compiler.values import Value

NULL = Constant()  # beside a callable on the stack
_ENDED = object()  # from an instruction that does not lead to the next
_SYMBOLS = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow"}
_SYMBOLS |= {"&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift", "@": "matmul"}
_BINARY = {symbol: getattr(operator, f"__{name}__") for symbol, name in _SYMBOLS.items()}
_BINARY |= {f"{symbol}=": getattr(operator, f"__i{name}__") for symbol, name in _SYMBOLS.items()}
_BINARY |= {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">": operator.gt}
_BINARY |= {">=": operator.ge, "[]": operator.getitem}
# Those that call a function on the top of the stack: it, the order of its arguments there, and whether it has a result.
_CALLS: dict[str, tuple[Any, tuple[int, ...], bool]] = {
    "UNARY_NEGATIVE": (operator.neg, (0,), True),
    "UNARY_POSITIVE": (operator.pos, (0,), True),
    "UNARY_INVERT": (operator.invert, (0,), True),
    "UNARY_NOT": (operator.not_, (0,), True),
    "TO_BOOL": (bool, (0,), True),
    "BINARY_SUBSCR": (operator.getitem, (0, 1), True),
    "STORE_SUBSCR": (operator.setitem, (1, 2, 0), False),
    "DELETE_SUBSCR": (operator.delitem, (0, 1), False),
    "FORMAT_SIMPLE": (format, (0,), True),
    "FORMAT_WITH_SPEC": (format, (0, 1), True),
}
_GROWING = {"LIST_APPEND": "append", "LIST_EXTEND": "extend", "SET_ADD": "add", "SET_UPDATE": "update"}
_CONVERSIONS = (None, str, repr, ascii)
_STATEMENTS = {
    "WITH": "a with statement",
    "SPECIAL": "a with statement",
    "IMPORT": "an import",
    "MATCH": "a match statement",
}
_STATEMENTS |= {
    "STORE_GLOBAL": "an assignment to a global",
}


class Interpreter(Frame):
    _keywords: tuple[str, ...] = ()

    def translate(self, step: dis.Instruction) -> None:
        name = step.opname.replace("_BORROW", "")
        if name in JUMPS:
            return self.go_to(self.flow.target(step))
        if "JUMP" in name:
            return self._jump_if(step)
        if name in _CALLS:
            function, order, has_result = _CALLS[name]
            values = self._pop(len(order))
            self.stack += [self.emitter.call(function, *(values[place] for place in order))] * has_result
        elif name in _GROWING:
            self._grow(step, self.stack.pop())
        elif not hasattr(self, name):
            words = next((words for part, words in _STATEMENTS.items() if part in name), f"the instruction {name}")
            self.emitter.refuse(f"it has {words}")
        elif getattr(self, name)(step) is _ENDED:
            return
        self.go_to(self.place + 1)

    def _pop(self, count: int | None) -> list[Value]:
        start = len(self.stack) - (count or 0)
        taken, self.stack[start:] = self.stack[start:], []
        return taken

    def _push(self, value: Any) -> None:
        self.stack.append(value if isinstance(value, Value) else self.emitter.constant(value))

    def _call(self, function: Any, *arguments: Value) -> None:
        self._push(self.emitter.call(function, *arguments))

    def _jump_if(self, step: dis.Instruction) -> None:
        kept, value, name = list(self.stack), self.stack.pop(), step.opname
        if name.endswith("NONE"):
            value = self.emitter.call(operator.is_, value, self.emitter.constant(None))
        ways = (self.flow.target(step), kept if name.endswith("OR_POP") else self.stack), (self.place + 1, self.stack)
        self.fork(self.emitter.test(value), *(ways[::-1] if "FALSE" in name or "NOT" in name else ways))

    # The stack

    def POP_TOP(self, step: dis.Instruction) -> None:
        self._pop(-dis.stack_effect(step.opcode))

    END_FOR = POP_ITER = POP_TOP

    def PUSH_NULL(self, _: dis.Instruction) -> None:
        self._push(NULL)

    RETURN_GENERATOR = PUSH_NULL

    def COPY(self, step: dis.Instruction) -> None:
        self._push(self.stack[-step.argval])

    def SWAP(self, step: dis.Instruction) -> None:
        self.stack[-1], self.stack[-step.argval] = self.stack[-step.argval], self.stack[-1]

    def LOAD_CONST(self, step: dis.Instruction) -> None:
        self._push(tuple(step.argval) if isinstance(step.argval, frozenset) else step.argval)

    LOAD_SMALL_INT = LOAD_CONST

    def LOAD_COMMON_CONSTANT(self, step: dis.Instruction) -> None:
        self._push(dis._common_constants[step.arg])  # type: ignore[attr-defined]

    def LOAD_ASSERTION_ERROR(self, _: dis.Instruction) -> None:
        self._push(AssertionError)

    # Variables

    def _load(self, name: str) -> None:
        if name in self.shared:  # the variable itself, for a nested function
            return self._push(self.emitter.make(Variable, "", self.shared[name]))
        value = self.locals.get(name) or self.emitter.constant(UNSET)
        self._push(self.emitter.without_unset(value, f"{name} is read before it is set"))

    def LOAD_FAST(self, step: dis.Instruction) -> None:
        for name in step.argval if isinstance(step.argval, tuple) else [step.argval]:
            self._load(name)

    LOAD_FAST_CHECK = LOAD_FAST_LOAD_FAST = LOAD_CLOSURE = LOAD_FAST

    def LOAD_FAST_AND_CLEAR(self, step: dis.Instruction) -> None:
        if step.argval in (*self.closure.code.co_cellvars, *self.shared):
            self.emitter.refuse(f"a comprehension shares its variable {step.argval} with a nested function")
        self._push(self.locals.pop(step.argval, UNSET))

    def STORE_FAST(self, step: dis.Instruction) -> None:
        for name in step.argval if isinstance(step.argval, tuple) else [step.argval]:
            self.locals[name] = self.stack.pop()

    STORE_FAST_STORE_FAST = STORE_FAST

    def STORE_FAST_LOAD_FAST(self, step: dis.Instruction) -> None:
        self.locals[step.argval[0]] = self.stack.pop()
        self._load(step.argval[1])

    def DELETE_FAST(self, step: dis.Instruction) -> None:
        self._load(step.argval)
        self.locals[step.argval] = self.emitter.constant(UNSET)
        self.stack.pop()

    def MAKE_CELL(self, step: dis.Instruction) -> None:
        value = self.locals.pop(step.argval, None) or self.emitter.constant(UNSET)
        if is_reassigned(self.closure.code, step.argval):
            self.shared[step.argval] = self.variable(step.argval)
            self.shared[step.argval].store(self.emitter, value)
        else:
            self.shared[step.argval] = Variable(fixed=value)

    def LOAD_DEREF(self, step: dis.Instruction) -> None:
        value = self.shared[step.argval].load(self.emitter)
        self._push(self.emitter.without_unset(value, f"{step.argval} is read before it is set"))

    def STORE_DEREF(self, step: dis.Instruction) -> None:
        self.shared[step.argval].store(self.emitter, self.stack.pop())

    def LOAD_GLOBAL(self, step: dis.Instruction) -> None:
        scope, name = self.closure.home.__globals__, step.argval
        value = self.emitter.outside((id(scope), name), lambda: scope.get(name, vars(builtins).get(name, UNSET)))
        if (step.arg or 0) & 1:
            self._push(NULL)
        self._push(self.emitter.without_unset(value, f"{name} is not defined"))

    # Attributes and operators

    def LOAD_ATTR(self, step: dis.Instruction) -> None:
        self._push(self.emitter.attribute(self.stack.pop(), step.argval))
        if dis.stack_effect(step.opcode, step.arg):
            self._push(NULL)

    LOAD_METHOD = LOAD_ATTR

    def LOAD_SUPER_ATTR(self, step: dis.Instruction) -> None:
        self._call(*self._pop(3))
        self._push(self.emitter.attribute(self.stack.pop(), step.argval))
        if (step.arg or 0) & 1:
            self._push(NULL)

    def STORE_ATTR(self, step: dis.Instruction) -> None:
        value, owner = self._pop(2)
        self.emitter.call(setattr, owner, self.emitter.constant(step.argval), value)

    def BINARY_OP(self, step: dis.Instruction) -> None:
        self._call(_BINARY[step.argrepr], *self._pop(2))

    def COMPARE_OP(self, step: dis.Instruction) -> None:
        self._call(_BINARY[step.argval], *self._pop(2))
        if step.argrepr.startswith("bool"):
            self._call(bool, self.stack.pop())

    def IS_OP(self, step: dis.Instruction) -> None:
        values = self._pop(2)
        if step.opname == "IS_OP":
            self._call(operator.is_, *values)
        else:
            self._call(operator.contains, *values[::-1])
        if step.arg:
            self._call(operator.not_, self.stack.pop())

    CONTAINS_OP = IS_OP

    def _slice(self, parts: list[Value]) -> Value:
        result: Value = self.emitter.record([*parts, self.emitter.constant(None)][:3], Key(slice, slice, 3))
        return result

    def BUILD_SLICE(self, step: dis.Instruction) -> None:
        self._push(self._slice(self._pop(step.arg)))

    def BINARY_SLICE(self, _: dis.Instruction) -> None:
        owner, *bounds = self._pop(3)
        self._call(operator.getitem, owner, self._slice(bounds))

    def STORE_SLICE(self, _: dis.Instruction) -> None:
        value, owner, *bounds = self._pop(4)
        self.emitter.call(operator.setitem, owner, self._slice(bounds), value)

    def CALL_INTRINSIC_1(self, step: dis.Instruction) -> None:
        if step.argrepr == "INTRINSIC_LIST_TO_TUPLE":
            return self.LIST_TO_TUPLE(step)
        if step.argrepr != "INTRINSIC_UNARY_POSITIVE":
            self.emitter.refuse(f"it has the instruction {step.argrepr}")
        self._call(operator.pos, self.stack.pop())

    def LIST_TO_TUPLE(self, _: dis.Instruction) -> None:
        if (items := self.listed.get(self.stack.pop())) is None:
            self.emitter.refuse("it has a * before what is not a tuple")
        self._push(self.emitter.record(items))

    def _grow(self, step: dis.Instruction, value: Value) -> None:
        container = self.stack[-step.argval]
        self.emitter.call(_GROWING[step.opname], container, value)
        items = self.listed.pop(container, None)
        if items is not None and (step.opname == "LIST_APPEND" or value.family is tuple):
            self.listed[container] = items + ([value] if step.opname == "LIST_APPEND" else self.emitter.parts(value))

    # Containers and text

    def BUILD_TUPLE(self, step: dis.Instruction) -> None:
        self._push(self.emitter.record(self._pop(step.arg)))

    def BUILD_LIST(self, step: dis.Instruction) -> None:
        items, is_list = self._pop(step.arg), step.opname == "BUILD_LIST"
        self._push(
            self.emitter.call(containers.new_list, self.emitter.constant(len(items)))
            if is_list
            else self.emitter.call(set)
        )
        for item in items:
            self.emitter.call("append" if is_list else "add", self.stack[-1], item)
        self.listed[self.stack[-1]] = items

    BUILD_SET = BUILD_LIST

    def _build_dict(self, keys: list[Value], values: list[Value]) -> None:
        self._call(dict)
        for key, value in zip(keys, values, strict=True):
            self.emitter.call(operator.setitem, self.stack[-1], key, value)

    def BUILD_MAP(self, step: dis.Instruction) -> None:
        items = self._pop(2 * step.argval)
        self._build_dict(items[::2], items[1::2])

    def BUILD_CONST_KEY_MAP(self, step: dis.Instruction) -> None:
        self._build_dict(self.stack.pop().parts, self._pop(step.arg))

    def MAP_ADD(self, step: dis.Instruction) -> None:
        key, value = self._pop(2)
        self.emitter.call(operator.setitem, self.stack[-step.argval], key, value)

    def UNPACK_SEQUENCE(self, step: dis.Instruction) -> None:
        unpacked = self.emitter.call(iteration.unpack, self.stack.pop(), self.emitter.constant(step.arg))
        self.stack += self.emitter.parts(unpacked)[::-1]

    def UNPACK_EX(self, step: dis.Instruction) -> None:
        counts = map(self.emitter.constant, divmod(step.argval, 256)[::-1])
        first, starred, last = self.emitter.call(iteration.unpack_around_star, self.stack.pop(), *counts).parts
        self.stack += [*first.parts, starred, *last.parts][::-1]

    def FORMAT_VALUE(self, step: dis.Instruction) -> None:
        spec = self._pop(1 if (step.arg or 0) & 4 else 0)
        self.CONVERT_VALUE(step)
        self._call(format, self.stack.pop(), *spec)

    def CONVERT_VALUE(self, step: dis.Instruction) -> None:
        if conversion := _CONVERSIONS[(step.arg or 0) & 3]:
            self._call(conversion, self.stack.pop())

    def BUILD_STRING(self, step: dis.Instruction) -> None:
        self._call(text.concatenate, *self._pop(step.arg))

    # Calls

    def KW_NAMES(self, step: dis.Instruction) -> None:
        self._keywords = self.closure.code.co_consts[step.arg or 0]

    def CALL_KW(self, step: dis.Instruction) -> None:
        self._keywords = self.stack.pop().constant
        self.CALL(step)

    def CALL(self, step: dis.Instruction) -> None:
        names, self._keywords = self._keywords, ()
        named = dict(zip(names, self._pop(len(names)), strict=True))
        function, *arguments = [each for each in self._pop(step.argval - len(names) + 2) if each.constant is not NULL]
        if function.constant is super and not arguments and "__class__" in self.shared:
            arguments = [self.shared["__class__"].load(self.emitter), next(iter(self.arguments.values()))]
        self._push(self.emitter.call(function, *arguments, **named))

    def CALL_FUNCTION_EX(self, step: dis.Instruction) -> None:
        taken = self._pop(1 - dis.stack_effect(step.opcode, step.arg))
        function, packed, *named = [each for each in taken if each.constant is not NULL]
        if packed.family is not tuple:
            self.emitter.refuse("it has a * before what is not a tuple")
        if named:
            self._push(keywords.call_with_keywords(self.emitter, function, self.emitter.parts(packed), *named))
        else:
            self._call(function, *self.emitter.parts(packed))

    def DICT_MERGE(self, step: dis.Instruction) -> None:
        more = self.stack.pop()
        keywords.emit_merge(self.emitter, self.stack[-step.argval], more, step.opname == "DICT_MERGE")

    DICT_UPDATE = DICT_MERGE

    def MAKE_FUNCTION(self, step: dis.Instruction) -> None:
        closure = Closure(self.stack.pop().constant, self.closure.home)
        for flag in (8, 4, 2, 1):
            if (step.arg or 0) & flag:
                self._set_attribute(closure, flag, self.stack.pop())
        self._push(self.emitter.make(Closure, "", closure))

    def SET_FUNCTION_ATTRIBUTE(self, step: dis.Instruction) -> None:
        value, function = self._pop(2)
        self._set_attribute(function.parts, step.argval, value)
        self._push(function)

    def _set_attribute(self, closure: Closure, flag: int, value: Value) -> None:
        if flag == 8:
            closure.shared = {
                name: each.parts for name, each in zip(closure.code.co_freevars, value.parts, strict=True)
            }
        elif flag == 1:
            closure.defaults = value.parts
        elif flag == 2:
            self.emitter.refuse("a nested function has a default for a keyword-only parameter")

    def RETURN_VALUE(self, step: dis.Instruction) -> Any:
        self.give_back(self.emitter.constant(step.argval) if step.opname == "RETURN_CONST" else self.stack.pop())
        return _ENDED

    RETURN_CONST = RETURN_VALUE

    def RAISE_VARARGS(self, _: dis.Instruction) -> None:
        self.emitter.fail("it raises an exception")

    # Loops

    def GET_ITER(self, step: dis.Instruction) -> None:
        self._call(iteration.each, self.stack.pop())
        self.stack += [self.emitter.constant(NULL)] * dis.stack_effect(step.opcode, step.arg)

    def FOR_ITER(self, step: dis.Instruction) -> Any:
        for value in self.stack[-4:]:  # a comprehension's list has no fixed length
            self.listed.pop(value, None)
        generator = next(each for each in reversed(self.stack) if each.constant is not NULL)
        if generator.family is not GeneratorType:  # a generator expression may be handed what it iterates over
            generator = self.emitter.call(iteration.each, generator)
        effect = dis.stack_effect(step.opcode, step.arg, jump=True)
        stack = self.stack[:effect] if effect < 0 else self.stack + [self.emitter.constant(NULL)] * effect
        self.loop_over(generator.parts, self.flow.target(step), stack)
        return _ENDED

    def YIELD_VALUE(self, _: dis.Instruction) -> None:
        self.give_out(self.stack.pop())
        self._push(None)
