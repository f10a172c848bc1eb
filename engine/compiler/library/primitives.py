"""What the library's Python is made from: raw memory, and ways out to Python."""

import enum
from typing import Any

from tapewalk.engine.compiler import python_calls
from tapewalk.engine.compiler.assembly import HEAP
from tapewalk.engine.compiler.kinds import ABSENT, Constant, Key, key_of
from tapewalk.engine.compiler.rules import ANY, EACH, F, primitive
from tapewalk.engine.compiler.values import Value


def outlined(function: F) -> F:
    """For a function of integers to an integer that is too long to write out at every call."""
    function.is_outlined = True  # type: ignore[attr-defined]
    return function


@primitive()
def fail(emitter: Any, reason: Value) -> Any:
    emitter.fail(reason.constant)


@primitive()
def refuse(emitter: Any) -> Any:
    emitter.refuse_operation()


@primitive()
def present(emitter: Any, value: Value) -> Any:
    return emitter.without_unset(emitter.without_unset(value, "Python raises here"), "Python raises here", ABSENT)


@primitive()
def word(emitter: Any, value: Value) -> Any:
    return emitter.make(int, emitter.box(value).word)


@primitive()
def boxed(emitter: Any, value: Value) -> Any:
    return emitter.box(value)


@primitive()
def peek(emitter: Any, record: Value, place: Value) -> Any:
    return emitter.make(int, emitter.code.load(emitter.code.pointer(record.word), place.word, HEAP))


@primitive()
def poke(emitter: Any, record: Value, place: Value, value: Value) -> Any:
    emitter.code.store(value.word, emitter.code.pointer(record.word), place.word, HEAP)
    return value


@primitive()
def peek_bytes(emitter: Any, address: Value, count: Value) -> Any:
    """An unsigned number of 1, 2 or 4 bytes."""
    code, kind = emitter.code, f"i{8 * count.constant}"
    return emitter.make(int, code.op(f"zext {kind} {code.op(f'load {kind}, ptr {code.pointer(address.word)}')} to i64"))


@primitive()
def poke_bytes(emitter: Any, address: Value, count: Value, value: Value) -> Any:
    code, kind = emitter.code, f"i{8 * count.constant}"
    code.do(f"store {kind} {code.op(f'trunc i64 {value.word} to {kind}')}, ptr {code.pointer(address.word)}")
    return value


@primitive()
def move(emitter: Any, target: Value, source: Value, size: Value) -> Any:
    pointers = (f"ptr {emitter.code.pointer(each.word)}" for each in (target, source))
    emitter.declare("void", "llvm.memmove.p0.p0.i64", *pointers, f"i64 {size.word}", "i1 false")
    return target


@primitive()
def allocate(emitter: Any, words: Value) -> Any:
    return emitter.make(int, emitter.allocate(words.word))


@primitive()
def keep(emitter: Any, owner: Value, address: Value) -> Any:
    emitter.keep(owner.word, address.word)
    return address


@primitive()
def wrap(emitter: Any, cls: Value, value: Value) -> Any:
    """A word as a value of a class that is made here."""
    family = next(each for each in cls.constant.__mro__ if each.__name__ != "defaultdict")
    return emitter.make(Key(family, cls.constant), value.word)


@primitive()
def load(emitter: Any, owner: Value, name: Value, address: Value) -> Any:
    """From a slot of a container."""
    return emitter.read(emitter.inference.slot(owner.kind, name.constant), emitter.code.pointer(address.word))


@primitive()
def store(emitter: Any, owner: Value, name: Value, address: Value, value: Value) -> Any:
    value = emitter.box(value)
    emitter.write(
        emitter.inference.slot(owner.kind, name.constant), emitter.code.pointer(address.word), value, owner.word
    )
    return value


@primitive()
def changes(emitter: Any, container: Value) -> Any:
    """Note that hooks change containers of this kind, so that Python's must be brought up to date."""
    for slot in container.kind.slots.values():
        emitter.inference.note_write(slot)
    return container


@primitive()
def field(emitter: Any, owner: Value, name: Value) -> Any:
    return emitter.field(owner, name.constant)


@primitive()
def is_known(emitter: Any, value: Value) -> Any:
    """While compiling."""
    return emitter.constant(value.is_constant)


@primitive()
def may_hold(emitter: Any, container: Value, families: Value) -> Any:
    """Whether a list's, a deque's or a tuple's items can be of some families."""
    slots = emitter.box(container).kind.slots.values()
    return emitter.constant(
        any(kind.family in families.constant for slot in slots for kind in emitter.inference.read(slot))
    )


@primitive(EACH)
def is_a(emitter: Any, value: Value, families: Value) -> Any:
    """`isinstance`, for exact families."""
    return emitter.constant(value.family in (families.constant if families.family is tuple else [families.constant]))


@primitive(ANY, EACH, EACH)
def like_result(emitter: Any, function: Value, one: Value, other: Value, result: Value) -> Any:
    """A word as a value of the kind that Python's own `function` gives for these kinds of scalar."""
    try:
        example = function.constant(*(python_calls.examples_of(emitter, each)[0] for each in (one, other)))
    except Exception as error:
        emitter.fail(f"{type(error).__name__}: {error}")
    if key_of(example).family in (Constant, enum.Enum) or key_of(example).cls is not key_of(example).family:
        emitter.refuse_operation()
    return emitter.make(key_of(example), result.word)


@primitive()
def python(emitter: Any, function: Value, *arguments: Value, **keywords: Value) -> Any:
    return python_calls.emit_call(emitter, function.constant, arguments, keywords)
