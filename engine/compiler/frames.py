"""Following the paths through one call of a function. Every call is written out in place, for its arguments' kinds."""

import abc
import dis
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

from tapewalk.engine.compiler.assembly import Block
from tapewalk.engine.compiler.bytecode import flow_of
from tapewalk.engine.compiler.emitter import Edge, Emitter
from tapewalk.engine.compiler.inference import Slot
from tapewalk.engine.compiler.kinds import UNSET
from tapewalk.engine.compiler.values import Unreachable, Value


def is_ours(function: Any) -> bool:
    """Whether it belongs to the compiler's library."""
    return str(function.__module__).startswith("tapewalk.engine.compiler.")


@dataclass
class Variable:
    """A local that loops or nested functions change, and so lies on the stack; or a shared one that never changes."""

    slot: Slot | None = None
    pointer: str = ""
    fixed: Value | None = None

    def load(self, emitter: Emitter) -> Value:
        return emitter.read(self.slot, self.pointer, "") if self.slot else self.fixed or emitter.constant(UNSET)

    def store(self, emitter: Emitter, value: Value) -> None:
        if self.slot is None:
            emitter.refuse("it assigns to a variable of an enclosing function")
        emitter.write(self.slot, self.pointer, value, region="")


@dataclass
class Closure:
    """Code to call. `home` has its globals: it is the function itself, or the one in which it is nested."""

    code: CodeType
    home: FunctionType
    defaults: list[Value] | None = field(default_factory=list)  # None for those of `home`
    shared: dict[str, Variable] = field(default_factory=dict)


class Frame(abc.ABC):
    def __init__(self, emitter: Any, closure: Closure, arguments: dict[str, Value], site: int) -> None:
        self.emitter, self.closure, self.site = emitter, closure, site
        self.flow, self.place = flow_of(closure.code), 0
        self.is_ours = is_ours(closure.home)
        self.arguments, self.locals = arguments, dict(arguments)
        self.shared = dict(closure.shared)
        self.stack: list[Value] = []
        self.listed: dict[Value, list[Value]] = {}  # the items of lists that are being built, as for f(*pair, x)
        self.has_started = ""  # of a generator: where it says so
        self._yielded: tuple[Block, Value, Block] | None = None  # where, what, and where it goes on
        self._returns: list[Edge] = []
        self._arriving: dict[int, list[tuple[Block, dict[str, Value], list[Value]]]] = {}
        self._loops: dict[int, tuple[Block, dict[str, Variable]]] = {}

    @abc.abstractmethod
    def translate(self, step: dis.Instruction) -> None:
        """Write one instruction's code, and say where it leads."""

    @property
    def line(self) -> int:
        positions = self.flow.steps[self.place].positions
        return (positions and positions.lineno) or self.closure.code.co_firstlineno

    def run(self) -> Value:
        self.emitter.frames.append(self)
        try:
            self._arriving[0] = [(self.emitter.code.block, self.locals, [])]
            for place in self.flow.order:
                self.place = place
                try:
                    if self.place in self._arriving:
                        self._arrive()
                        self.translate(self.flow.steps[self.place])
                except Unreachable:
                    pass
            result: Value = self.emitter.join(self._returns)[0]
            return result
        finally:
            self.emitter.frames.pop()

    def _arrive(self) -> None:
        edges = self._arriving.pop(self.place)
        if len(edges) == 1:
            self.emitter.code.block, self.locals, self.stack = edges[0]
        else:
            names, unset = sorted(self.flow.live[self.place]), self.emitter.constant(UNSET)
            rows = [(block, [*(own.get(name, unset) for name in names), *stack]) for block, own, stack in edges]
            values = self.emitter.join(rows)
            self.locals, self.stack = dict(zip(names, values, strict=False)), values[len(names) :]
        if self.place in self.flow.loops and self.flow.steps[self.place].opname != "FOR_ITER":
            variables, head = self._spill(), self.emitter.code.new_block()
            self.emitter.code.jump(head)
            self._loops[self.place] = head, variables
            self._reload(head, variables)

    def variable(self, name: str) -> Variable:
        return Variable(self.emitter.inference.variable((self.site, self.place, name)), self.emitter.code.on_stack(2))

    def _spill(self, variables: dict[str, Variable] | None = None) -> dict[str, Variable]:
        if variables is None:
            variables = {name: self.variable(name) for name in self.flow.loops[self.place]}
        for name, variable in variables.items():
            variable.store(self.emitter, self.locals.get(name) or self.emitter.constant(UNSET))
        return variables

    def _reload(self, block: Block, variables: dict[str, Variable]) -> None:
        self.emitter.code.block = block
        self.locals = self.locals | {name: variable.load(self.emitter) for name, variable in variables.items()}

    def go_to(self, place: int, stack: list[Value] | None = None) -> None:
        """End the present block with a way to an instruction."""
        if self.flow.rank[place] > self.flow.rank[self.place]:
            edge = self.emitter.code.block, dict(self.locals), list(self.stack if stack is None else stack)
            self._arriving.setdefault(place, []).append(edge)
            return
        head, variables = self._loops[place]
        self._spill(variables)
        self.emitter.let_signals_through()
        self.emitter.code.jump(head)

    def fork(self, condition: str | bool, yes: tuple[int, list[Value]], no: tuple[int, list[Value]]) -> None:
        """Each way is an instruction, and the stack there."""
        if isinstance(condition, bool):
            return self.go_to(*(yes if condition else no))
        for block, way in zip(self.emitter.code.fork(condition), (yes, no), strict=True):
            self.emitter.code.block = block
            try:
                self.go_to(*way)
            except Unreachable:
                continue

    def give_back(self, value: Value) -> None:
        self._returns.append((self.emitter.code.block, [value]))

    def give_out(self, value: Value) -> None:
        """`yield`. The loop that asks for the value writes its body between here and the next instruction."""
        if self._yielded:
            self.emitter.refuse("it has a generator with more than one yield")
        onward = self.emitter.code.new_block()
        self._yielded = self.emitter.code.block, value, onward
        self.emitter.code.block = onward

    def loop_over(self, generator: "Frame", done: int, stack_when_done: list[Value]) -> None:
        """A `for` loop, whose body is written inside its generator's own loop."""
        code = self.emitter.code
        self.emitter.fail_if(code.op(f"icmp ne i64 {code.load(generator.has_started)}, 0"), "a generator is used twice")
        code.store("1", generator.has_started)
        variables, outside = self._spill(), self.locals
        generator = type(generator)(self.emitter, generator.closure, generator.arguments, generator.site)
        try:
            generator.run()
            self._reload(code.block, variables)
            self.go_to(done, stack_when_done)
        except Unreachable:
            pass
        if generator._yielded:
            body, value, onward = generator._yielded
            self._loops[self.place], self.locals = (onward, variables), outside
            self._reload(body, variables)
            self.go_to(self.place + 1, [*self.stack, value])
