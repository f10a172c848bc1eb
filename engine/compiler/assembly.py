"""Writing one function of LLVM's assembly language."""

import itertools

from tapewalk.engine.compiler.layout import EXIT

# Loads and stores meet only those of the same region, so that LLVM can keep the others in registers.
HEAP, FROZEN, HEADER = "!1", "!2", "!3"
REGIONS = """
!0 = !{!"tapewalk"}
!1 = !{!4, !4, i64 0}
!2 = !{!5, !5, i64 0}
!3 = !{!6, !6, i64 0}
!4 = !{!"heap", !0, i64 0}
!5 = !{!"frozen", !0, i64 0}
!6 = !{!"header", !0, i64 0}
!7 = !{!"branch_weights", i32 1, i32 2000}
"""
# Numba's calling convention, which hands exceptions back, then the header and the run's state.
PARAMETERS = "ptr %result, ptr %exception, ptr %header, ptr %state"


class Block:
    def __init__(self, label: str) -> None:
        self.label, self.lines = label, [f"{label}:"]


class Function:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._blocks: list[Block] = []
        self._exits: dict[int, Block] = {}
        self._entry = self.new_block()
        self._first = self.block = self.new_block()

    def new_block(self) -> Block:
        self._blocks.append(Block(f"b{next(self._numbers)}"))
        return self._blocks[-1]

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def op(self, instruction: str) -> str:
        """Add an instruction, and return the name of its result."""
        name = f"%v{next(self._numbers)}"
        self.block.lines.append(f"{name} = {instruction}")
        return name

    def on_stack(self, words: int, first: str = "") -> str:
        name = f"%v{next(self._numbers)}"
        self._entry.lines.append(f"{name} = alloca i64, i64 {max(words, 1)}")
        self._entry.lines += [f"store i64 {first}, ptr {name}"] if first else []
        return name

    def jump(self, target: Block) -> None:
        self.do(f"br label %{target.label}")

    def fork(self, condition: str) -> tuple[Block, Block]:
        yes, no = self.new_block(), self.new_block()
        self.do(f"br i1 {condition}, label %{yes.label}, label %{no.label}")
        return yes, no

    def leave_if(self, condition: str, target: Block) -> None:
        """Go on in a new block, unless a rare condition holds."""
        onward = self.new_block()
        self.do(f"br i1 {condition}, label %{target.label}, label %{onward.label}, !prof !7")
        self.block = onward

    def exit(self, number: int) -> Block:
        """The block that notes the number of a reason and raises, so that Python takes over."""
        if number not in self._exits:
            here = self.block
            self.block = self._exits[number] = self.new_block()
            self.store(str(number), "%header", EXIT, HEADER)
            status = self.op("call i32 @hand_over(ptr %result, ptr %exception, ptr null, ptr null, i64 0)")
            self.do(f"ret i32 {status}")
            self.block = here
        return self._exits[number]

    def check_status(self, status: str, number: int | None = None) -> None:
        """Pass on the exception of a call."""
        failed, here = self.new_block(), self.block
        self.block = failed
        if number is not None:
            self.store(str(number), "%header", EXIT, HEADER)
        self.do(f"ret i32 {status}")
        self.block = here
        self.leave_if(self.op(f"icmp ne i32 {status}, 0"), failed)

    def pointer(self, address: str) -> str:
        return self.op(f"inttoptr i64 {address} to ptr")

    def place(self, pointer: str, words: int | str) -> str:
        return self.op(f"getelementptr i64, ptr {pointer}, i64 {words}") if words else pointer

    def load(self, pointer: str, words: int | str = 0, region: str = "") -> str:
        return self.op(f"load i64, ptr {self.place(pointer, words)}" + (region and f", !tbaa {region}"))

    def store(self, word: str, pointer: str, words: int | str = 0, region: str = "") -> None:
        self.do(f"store i64 {word}, ptr {self.place(pointer, words)}" + (region and f", !tbaa {region}"))

    def text(self, signature: str) -> str:
        """Blocks that were left open are never reached."""
        lines = [*self._entry.lines, f"br label %{self._first.label}"]
        for block in self._blocks[1:]:
            is_closed = block.lines[-1].startswith(("br ", "ret ", "switch "))
            lines += block.lines if is_closed else [*block.lines, "unreachable"]
        return f"define {signature} {{\n" + "\n".join(lines) + "\n}"
