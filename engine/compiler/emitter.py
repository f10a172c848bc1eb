"""Writing the code for values: constants, slots, branching on kinds, and handing over to Python."""

import abc
import enum
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tapewalk.engine.compiler.assembly import FROZEN, HEADER, HEAP, Block, Function
from tapewalk.engine.compiler.inference import Inference, Kind, Slot, member, slot_names
from tapewalk.engine.compiler.kinds import FLOATS, IMMUTABLE, NONE, RECORDS, UNSET, Constant, Key, key_of, plain_key
from tapewalk.engine.compiler.layout import END, KEPT, TOP, text_record, word_of
from tapewalk.engine.compiler.values import VARIABLE, LazyText, Unreachable, Value

Edge = tuple[Block, list[Value]]  # an open block, and the values that it takes to where paths meet
OUT_OF_MEMORY = 0  # the number of that reason to hand over
_NO_ADDRESS = tuple(family for family in IMMUTABLE if family is not str)


class Emitter(abc.ABC):
    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self.code = Function()
        self.globals: dict[Any, str] = {}  # the module's other lines, by what they define
        self.reasons: dict[str, int] = {"its hooks need more memory than compiled ones may have": OUT_OF_MEMORY}
        self.refusals: list[str] = []
        self.allocates = False
        self._texts: dict[str, str] = {}
        self._constants: dict[int, Value] = {}  # by id; each keeps its object alive

    @property
    @abc.abstractmethod
    def site(self) -> Any:
        """The instruction that is being translated, and the calls that led to it."""

    @abc.abstractmethod
    def located(self, reason: str) -> str:
        """A reason, with the user's line."""

    @abc.abstractmethod
    def call(self, function: Any, /, *arguments: Value, **keywords: Value) -> Value:
        """Call a value, or a function of Python's."""

    @abc.abstractmethod
    def format_now(self, text: LazyText) -> Value: ...

    # Handing over

    def reason_number(self, reason: str) -> int:
        return self.reasons.setdefault(self.located(reason), len(self.reasons))

    def fail(self, reason: str) -> NoReturn:
        """Python goes on from here, if a run ever gets here. Most often it will raise."""
        self.code.jump(self.code.exit(self.reason_number(reason)))
        raise Unreachable

    def fail_if(self, condition: str, reason: str) -> None:
        self.code.leave_if(condition, self.code.exit(self.reason_number(reason)))

    def refuse(self, reason: str) -> NoReturn:
        """The hooks do not compile, unless this is but one of the kinds that a value can have."""
        self.refusals.append(self.located(reason))
        self.fail(reason)

    # Making values

    def of_kind(self, kind: Kind, word: str, parts: Any = None) -> Value:
        key = kind.key
        constant = key.detail.value if key.family in (Constant, enum.Enum) else None if key.family is NONE else VARIABLE
        return Value((kind,), str(self.inference.tag(key)), word if constant is VARIABLE else "0", constant, parts)

    def of_kinds(self, kinds: Sequence[Kind], tag: str, word: str) -> Value:
        if not kinds:
            self.fail("a value that no hook has stored")
        return self.of_kind(kinds[0], word) if len(kinds) == 1 else Value(tuple(kinds), tag, word)

    def make(self, key: Key | type, word: str, parts: Any = None) -> Value:
        """A value that is made at this site."""
        return self.of_kind(
            self.inference.kind(key if isinstance(key, Key) else plain_key(key), self.site), word, parts
        )

    def flag(self, condition: str, cls: type = bool) -> Value:
        return self.make(cls, self.code.op(f"zext i1 {condition} to i64"))

    def real(self, double: str, cls: type = float) -> Value:
        return self.make(cls, self.code.op(f"bitcast double {double} to i64"))

    def double(self, number: Value) -> str:
        cast = "bitcast" if number.family in FLOATS else "sitofp"
        return self.code.op(f"{cast} i64 {number.word} to double")

    def record(self, parts: Sequence[Value], key: Key | None = None, where: Any = ()) -> Value:
        """A tuple, or the like of one."""
        kind = self.inference.kind(key or Key(tuple, tuple, len(parts)), (self.site, where))
        value = self.of_kind(kind, "", list(parts))
        if kind.key.cls is tuple and all(part.is_constant for part in parts):
            value.constant = tuple(part.constant for part in parts)
        return value

    def constant(self, value: Any, where: tuple[int, ...] = ()) -> Value:
        """For what `is_constant` allows."""
        if known := self._constants.get(id(value)):
            return known
        key = key_of(value)
        if key.family in RECORDS:
            parts = [self.constant(member(value, place), (*where, place)) for place in slot_names(key)]
            return self.record(parts, key, where)
        if key.family not in IMMUTABLE:
            self.refuse(f"it uses a constant {key.cls.__name__}")
        word = self._text(value) if key.family is str else str(word_of(value, key))
        self._constants[id(value)] = Value((self.inference.kind(key),), str(self.inference.tag(key)), word, value)
        return self._constants[id(value)]

    def _text(self, text: str) -> str:
        if text not in self._texts:
            record, name = text_record(text), f"@text{len(self._texts)}"
            escaped = "".join(f"\\{byte:02x}" for byte in record)
            self.globals[name] = f'{name} = private constant [{len(record)} x i8] c"{escaped}", align 8'
            self._texts[text] = f"ptrtoint (ptr {name} to i64)"
        return self._texts[text]

    def declare(self, result: str, name: str, *arguments: str, attributes: str = "") -> str:
        """Call a function of C or LLVM. Each argument is a type and an operand."""
        kinds = ", ".join(argument.split()[0] for argument in arguments)
        self.globals[name] = f"declare {result} @{name}({kinds}) {attributes}"
        call = f"call {result} @{name}({', '.join(arguments)})"
        if result != "void":
            return self.code.op(call)
        self.code.do(call)
        return ""

    # Memory

    def allocate(self, words: int | str) -> str:
        """Memory that lasts until the hook returns, or longer if something older comes to refer to it."""
        code, self.allocates = self.code, True
        top = code.load("%header", TOP, HEADER)
        room = code.op(f"lshr i64 {code.op(f'sub i64 {code.load(_HEADER, END, HEADER)}, {top}')}, 3")
        code.leave_if(code.op(f"icmp ugt i64 {words}, {room}"), code.exit(OUT_OF_MEMORY))
        code.store(code.op(f"add i64 {top}, {code.op(f'shl i64 {words}, 3')}"), "%header", TOP, HEADER)
        return top

    def keep(self, owner: str, address: str) -> None:
        """`owner` now refers to `address`. If it outlasts this hook, so must all that the hook has allocated."""
        code = self.code
        top, kept = code.load("%header", TOP, HEADER), code.load("%header", KEPT, HEADER)
        young = code.op(f"sub i64 {top}, {kept}")
        is_old = code.op(f"icmp uge i64 {code.op(f'sub i64 {owner}, {kept}')}, {young}")
        is_young = code.op(f"icmp ult i64 {code.op(f'sub i64 {address}, {kept}')}, {young}")
        escapes = code.op(f"and i1 {is_old}, {is_young}")
        code.store(code.op(f"select i1 {escapes}, i64 {top}, i64 {kept}"), "%header", KEPT, HEADER)

    def read(self, slot: Slot, pointer: str, region: str = HEAP) -> Value:
        kinds = self.inference.read(slot)
        tag = self.code.load(pointer, 0, region) if len(kinds) > 1 else ""
        return self.of_kinds(kinds, tag, self.code.load(pointer, 1, region))

    def write(self, slot: Slot, pointer: str, value: Value, owner: str = "", region: str = HEAP) -> None:
        value = self.box(value)
        self.inference.note_write(slot)
        self.inference.note_text(slot, value.constant)
        for kind in value.kinds:
            self.inference.widen(slot, kind)
        self.code.store(value.tag, pointer, 0, region)
        self.code.store(value.word, pointer, 1, region)
        if owner and any(kind.family not in _NO_ADDRESS for kind in value.kinds):
            self.keep(owner, value.word)

    def _field(self, owner: Value, name: Any) -> tuple[Slot, str]:
        slot = self.inference.slot(owner.kind, name)
        return slot, self.code.place(self.code.pointer(owner.word), 2 * list(owner.kind.slots).index(name))

    def field(self, owner: Value, name: Any) -> Value:
        """A part of a record, an attribute of an object or a column of a table."""
        if owner.parts is not None:
            part: Value = owner.parts[name]
            return part
        slot, pointer = self._field(owner, name)
        return self.read(slot, pointer, HEAP if slot.is_written else FROZEN)

    def set_field(self, owner: Value, name: Any, value: Value) -> None:
        value = self.box(value)
        self.write(*self._field(owner, name), value, owner.word)

    def parts(self, record: Value) -> list[Value]:
        return [self.field(record, place) for place in slot_names(record.key)]

    def box(self, value: Value) -> Value:
        """The same value as a tag and a word."""
        if value.parts is None:
            return value
        if isinstance(value.parts, LazyText):
            return self.format_now(value.parts)
        if value.family not in RECORDS:
            self.refuse("it keeps a generator or a nested function for later")
        parts = [self.box(part) for part in value.parts]
        boxed = self.of_kind(value.kind, self.allocate(2 * len(parts) + 1))
        for place, part in enumerate(parts):
            self.write(*self._field(boxed, place), part)
        return boxed

    def without_unset(self, value: Value, reason: str, unset: Any = UNSET) -> Value:
        key = key_of(unset)
        kinds = [kind for kind in value.kinds if kind.key != key]
        if len(kinds) == len(value.kinds):
            return value
        if not kinds:
            self.fail(reason)
        self.fail_if(self.code.op(f"icmp eq i64 {value.tag}, {self.inference.tag(key)}"), reason)
        return self.of_kinds(kinds, value.tag, value.word)

    # Branching

    def test(self, value: Value) -> str | bool:
        """Its truth, as a condition or as known already."""
        truth = value if value.family in (bool, np.bool_) else self.call(bool, value)
        return bool(truth.constant) if truth.is_constant else self.code.op(f"icmp ne i64 {truth.word}, 0")

    def branch(self, condition: str | bool, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        if isinstance(condition, bool):
            return yes() if condition else no()
        edges = map(self._follow, self.code.fork(condition), (yes, no))
        return self.join([edge for edge in edges if edge])[0]

    def _follow(self, block: Block, path: Callable[[], Value]) -> Edge | None:
        self.code.block = block
        try:
            value = path()
        except Unreachable:
            return None
        return self.code.block, [value]

    def split(self, value: Value, case: Callable[[Value], Value]) -> Value:
        """Write `case` once for each kind that a value can have."""
        if len(value.kinds) == 1:
            return case(value)
        blocks = [self.code.new_block() for _ in value.kinds]
        ways = (
            f"i64 {self.inference.tag(kind.key)}, label %{block.label}"
            for kind, block in zip(value.kinds, blocks, strict=True)
        )
        self.code.do(f"switch i64 {value.tag}, label %{self.code.new_block().label} [{' '.join(ways)}]")
        edges, first, compiles = [], len(self.refusals), False
        for kind, block in zip(value.kinds, blocks, strict=True):
            before = len(self.refusals)
            if edge := self._follow(block, lambda kind=kind: case(self.of_kind(kind.root, value.word))):  # type: ignore[misc]
                edges.append(edge)
                compiles |= len(self.refusals) == before
        if compiles:
            del self.refusals[first:]
        return self.join(edges)[0]

    def join(self, edges: list[Edge]) -> list[Value]:
        """Go on where some paths meet, with their values."""
        if not edges:
            raise Unreachable
        if len(edges) == 1:
            self.code.block, values = edges[0]
            return values
        blocks = [block for block, _ in edges]
        try:
            makers = [self._align(blocks, list(column)) for column in zip(*(row for _, row in edges), strict=True)]
        except Unreachable:  # one path cannot box its value; the others must not fall off their ends
            for self.code.block in blocks:
                if not self.code.block.lines[-1].startswith("br "):
                    self.code.jump(self.code.exit(self.reason_number("it keeps a generator or a function for later")))
            raise
        target = self.code.new_block()
        for self.code.block in blocks:
            self.code.jump(target)
        self.code.block = target
        return [make() for make in makers]

    def _align(self, blocks: list[Block], values: list[Value]) -> Callable[[], Value]:
        """Box what must be, at the end of each block. What is returned makes the joined value after them."""
        first = values[0]
        if all(each is first or _are_equal_constants(each, first) for each in values):
            return lambda: first
        if all(each.family in RECORDS and each.parts is not None and each.key == first.key for each in values):
            makers = [self._align(blocks, list(column)) for column in zip(*(v.parts for v in values), strict=True)]
            return lambda: self.of_kind(first.kind, "", [make() for make in makers])
        kinds: dict[Key, Kind] = {}
        for place, self.code.block in enumerate(blocks):
            try:
                values[place] = self.box(values[place])
            finally:
                blocks[place] = self.code.block
            for kind in values[place].kinds:
                self.inference.merge(kinds.setdefault(kind.key, kind), kind)

        def phi(operands: list[str]) -> str:
            pairs = (f"[{operand}, %{block.label}]" for operand, block in zip(operands, blocks, strict=True))
            return self.code.op(f"phi i64 {', '.join(pairs)}")

        def make() -> Value:
            tag = phi([each.tag for each in values]) if len(kinds) > 1 else ""
            return self.of_kinds(list(kinds.values()), tag, phi([each.word for each in values]))

        return make


_HEADER = "%header"


def _are_equal_constants(one: Value, other: Value) -> bool:
    return (
        one.is_constant and other.is_constant and one.parts is None and (one.tag, one.word) == (other.tag, other.word)
    )
