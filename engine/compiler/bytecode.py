"""The flow of control in a function's bytecode. Handlers of exceptions are left out: Python takes over before them."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType

_SKIPPED = {"EXTENDED_ARG", "NOP", "RESUME", "PRECALL", "NOT_TAKEN", "COPY_FREE_VARS"}
_ENDS = {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
JUMPS = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}


def _reads_and_writes(step: dis.Instruction) -> tuple[set[str], set[str]]:
    name, names = step.opname, step.argval if isinstance(step.argval, tuple) else (step.argval,)
    if "FAST" not in name:
        return set(), set()
    if name == "STORE_FAST_LOAD_FAST":
        return {names[1]} - {names[0]}, {names[0]}
    if name.startswith("LOAD"):
        return set(names), set(names) if name.endswith("CLEAR") else set()
    return set(names) if name == "DELETE_FAST" else set(), set(names)


class Flow:
    """Instructions go by their places in `steps`."""

    def __init__(self, code: CodeType) -> None:
        self.steps: list[dis.Instruction] = []
        self._places: dict[int, int] = {}
        for step in dis.get_instructions(code):
            self._places[step.offset] = len(self.steps)
            if step.opname not in _SKIPPED:
                self.steps.append(step)
        self.order = self._reverse_postorder()  # each comes after all that lead to it, but for the ends of loops
        self.rank = {place: rank for rank, place in enumerate(self.order)}
        self._before: dict[int, list[int]] = {place: [] for place in self.order}
        for place in self.order:
            for following in self._after(place):
                self._before[following].append(place)
        self._uses = {place: _reads_and_writes(self.steps[place]) for place in self.order}
        self.live = self._live_variables()
        self.loops = self._variables_of_loops()  # by its first instruction, those that a loop changes and needs again

    def target(self, step: dis.Instruction) -> int:
        return self._places[step.argval]

    def _after(self, place: int) -> list[int]:
        step = self.steps[place]
        onward = [] if step.opname in _ENDS or step.opname in JUMPS else [place + 1]
        return [self.target(step), *onward] if step.opcode in dis.hasjrel else onward

    def _reverse_postorder(self) -> list[int]:
        done, seen = [], {0}
        path: list[tuple[int, Iterator[int]]] = [(0, iter(self._after(0)))]
        while path:
            following = next((place for place in path[-1][1] if place not in seen), None)
            if following is None:
                done.append(path.pop()[0])
            else:
                seen.add(following)
                path.append((following, iter(self._after(following))))
        return done[::-1]

    def _live_variables(self) -> dict[int, set[str]]:
        live: dict[int, set[str]] = {place: set() for place in self.order}
        is_settled = False
        while not is_settled:
            is_settled = True
            for place in reversed(self.order):
                reads, writes = self._uses[place]
                needed = reads | (set().union(*(live[following] for following in self._after(place))) - writes)
                is_settled &= needed == live[place]
                live[place] = needed
        return live

    def _variables_of_loops(self) -> dict[int, list[str]]:
        loops = {}
        for head in self.order:
            pending = [place for place in self._before[head] if self.rank[place] >= self.rank[head]]
            if pending or self.steps[head].opname == "FOR_ITER":
                body = {head}
                while pending:
                    if (place := pending.pop()) not in body:
                        body.add(place)
                        pending += self._before[place]
                loops[head] = sorted(set().union(*(self._uses[place][1] for place in body)) & self.live[head])
        return loops


@functools.lru_cache(maxsize=2048)
def _flow(code: CodeType, _: int) -> Flow:
    return Flow(code)


def flow_of(code: CodeType) -> Flow:
    return _flow(code, id(code))  # code from other files and lines compares equal


def is_reassigned(code: CodeType, name: str) -> bool:
    """Whether a variable that nested functions share is ever assigned."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType) and name in each.co_freevars)
    assigns = any(step.opname == "STORE_DEREF" and step.argval == name for step in flow_of(code).steps)
    return assigns or any(is_reassigned(each, name) for each in inner)
