"""Numbers as vendors and spreadsheets write them: `$1,234.50`, `1.234,5`, `60.58K`, `-0.6%`."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tapewalk.arrays import Floats
from tapewalk.data.column_names import words
from tapewalk.data.readers.raw_table import MISSING, RawTable, ReadOptions, is_text, sample
from tapewalk.data.readers.text_columns import as_arrow, cast, marks_in
from tapewalk.errors import DataError

_SIGNS = 'US\\$|R\\$|[$€£¥₹₩₿"]'
_GROUPING = " '’\u00a0\u202f"  # noqa: RUF001
_POWERS = {"K": "e3", "M": "e6", "B": "e9", "T": "e12", "%": "e-2", "k": "e3", "m": "e6", "b": "e9"}
_SAMPLE = 100
_LENGTHS = {"duration", "term", "maturity", "horizon", "tenor"}  # which are long and short too
_SIDES = {"side", "direction", "type", "kind", "action", "position", "transaction", "description"}
_RATIO = r"^\s*(\d+(?:\.\d+)?)\s*(?::|/|for)\s*(\d+(?:\.\d+)?)\s*$"
_NUMERIC = re.compile(rf"[^\d]{{0,4}}\d[\d.,{_GROUPING}]*(?:[eE][-+]?\d+)?\s?\D?")
# Cells that show which mark is the decimal one. `1,234` and `1.234` show nothing.
_PROOFS = {
    mark: re.compile(
        rf"^[^\d.,\n]{{0,5}}(?:(?:0|\d{{4,}})?[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}})"
        rf"|\d{{1,3}}(?:[{other}{_GROUPING}]\d{{2,3}})+[{mark}]\d+|\d{{1,3}}(?:[{other}]\d{{3}}){{2,}})[^\d.,\n]{{0,3}}$",
        re.MULTILINE,
    )
    for mark, other in (".,", ",.")
}


class Numbers:
    """Reads a table's columns as numbers, all with one decimal mark."""

    def __init__(self, table: RawTable, options: ReadOptions, deciding: Sequence[int]) -> None:
        """The columns `deciding` have the first say on the decimal mark."""
        self._table, self._deciding = table, deciding
        self._decimal = options.decimal

    @cached_property
    def _mark(self) -> str | None:
        return self._decimal or self._evident_mark(_SAMPLE)

    def required(self, position: int) -> Floats:
        """A column's numbers, NaN where a cell is empty. Any other text is refused."""
        values, unread = self._read(position)
        if len(unread):
            raise DataError(self._complaint(position, unread[0]))
        return values

    def is_numeric(self, position: int) -> bool:
        cells = self._table.cells[position]
        if not is_text(cells):
            return cells.dtype.kind in "fiu"
        first = sample(cells)
        return 2 * sum(bool(_NUMERIC.fullmatch(text)) for text in first) > len(first)

    def optional(self, position: int, *, ratios: bool = False) -> Floats | None:
        """A column's numbers, or None if it mostly holds something else. `ratios` allows `3:2` and `3/2` for 1.5."""
        cells = self._table.cells[position]
        if not is_text(cells):
            return self.required(position) if cells.dtype.kind in "fiub" else None
        if ratios and (pairs := cells.str.extract(_RATIO).astype(np.float64)).notna().any(axis=None):
            plain = pd.to_numeric(cells, errors="coerce")
            return np.asarray((pairs[0] / pairs[1]).fillna(plain), dtype=np.float64)
        first = sample(cells)
        if first and {text.lower() for text in first} <= {"true", "false"}:
            return np.asarray(cells.str.strip().str.lower().map({"true": 1.0, "false": 0.0}), dtype=np.float64)
        if first and not self.is_numeric(position):
            return None
        values, unread = self._read(position)
        if len(unread) and len(unread) >= np.count_nonzero(~np.isnan(values)):
            return None
        if len(unread):
            self._table.warn(f"{self._complaint(position, unread[0])}; {len(unread)} such cell(s) are read as missing")
        return values

    def _complaint(self, position: int, row: int) -> str:
        text = str(self._table.cells[position].iloc[row])[:60]
        hint = f" with {self._mark!r} as the decimal mark" if self._mark and re.fullmatch(r"[\d.,]+", text) else ""
        return f"{self._table.where(row)}: {self._table.label(position)!r} is {text!r}, which is not a number{hint}"

    def _read(self, position: int) -> tuple[Floats, Sequence[int]]:
        """The numbers, and the rows whose text is none."""
        cells = self._table.cells[position]
        if not is_text(cells):
            if cells.dtype.kind not in "fiub":
                raise DataError(f"{self._table.label(position)!r} holds {cells.dtype}, not numbers")
            return cells.to_numpy(np.float64, na_value=np.nan), ()
        if "';'" in self._table.kind and self._mark is None:
            self._refuse_unclear_dots(cells, position)
        if self._mark != "," and (plain := cast(cells, pa.float64())) is not None:
            return plain.to_numpy(zero_copy_only=False), ()
        if (values := self._tidy(pc.utf8_trim(as_arrow(cells), " $"))) is not None:
            return values, ()
        text = cells.str.normalize("NFKC")
        is_broken = text.str.contains(rf"[0-9][.,]?\s*(?i:{_SIGNS})+\s*[0-9]", na=False)  # 12€50 is not 1250
        text = text.where(is_broken, text.str.replace(f"(?i){_SIGNS}", "", regex=True))
        text = text.str.strip().str.replace("\u2212", "-")
        text = text.mask(text.isin(MISSING))
        mark, bare = self._settled_mark(text, position), as_arrow(text)
        is_number = _is_number(bare, mark)
        values = _floats(pc.if_else(is_number, bare, None), mark)
        assert values is not None
        return values, np.flatnonzero(~np.asarray(is_number.fill_null(True))).tolist()

    def _refuse_unclear_dots(self, cells: pd.Series, position: int) -> None:
        """Between semicolons, `1.010` beside `995` or before a euro sign is as likely a whole number."""
        dotted = np.flatnonzero(cells.str.fullmatch(r"\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*€?\s*", na=False))
        if dotted.size and cells.str.fullmatch(r"\s*[-+]?[1-9]\d{0,2}\s*|.*€\s*", na=False).any():
            self._mark = self._evident_mark(len(cells))
            if self._mark is None:
                raise DataError(
                    f"{self._table.where(dotted[0])}: the dot in {cells.iloc[dotted[0]]!r} "
                    f"({self._table.label(position)!r}) may mark decimals or thousands; set `decimal` to '.' or ','"
                )

    def _tidy(self, text: pa.Array) -> Floats | None:
        """The numbers, if every cell is one as it stands and leaves no doubt of the decimal mark."""
        marks, mark = marks_in(text), self._mark or "."
        if self._mark is None and "," in marks:
            return None
        is_tidy = marks <= {mark, "-"} or pc.all(_is_number(text, mark)).as_py()
        return _floats(text, mark) if is_tidy else None

    def _settled_mark(self, text: pd.Series, position: int) -> str:
        if (
            self._mark is None
            and (unclear := np.flatnonzero(text.str.fullmatch(r"[-+]?[\d.]+,[\d,]+\s?\D?", na=False))).size
        ):
            self._mark = self._evident_mark(len(text))
            if self._mark is None:
                raise DataError(
                    f"{self._table.where(unclear[0])}: the comma in {text.iloc[unclear[0]]!r} "
                    f"({self._table.label(position)!r}) may mark decimals or thousands; set `decimal` to ',' or '.'"
                )
        return self._mark or "."

    def _evident_mark(self, rows: int) -> str | None:
        """The decimal mark that most cells prove."""
        cells = self._table.cells
        others = [position for position in range(cells.shape[1]) if position not in self._deciding]
        for positions in (self._deciding, others):
            columns = [cells[position] for position in positions]
            text = "\n".join(cell for own in columns if is_text(own) for cell in sample(own, rows))
            votes = {mark: len(proof.findall(text)) for mark, proof in _PROOFS.items()}
            if any(votes.values()):
                return max(votes, key=votes.__getitem__)
            if self._table.noun == "line" and not all(map(is_text, columns)):  # they were read as plain numbers
                return "."
        return None


def refuse_signs_in_words(table: RawTable, values: Floats, negatives: set[str]) -> None:
    """Refuse a number above 0 in a row whose side or type, such as `short`, says that it is below."""
    for position, name in enumerate(table.names):
        if not is_text(cells := table.cells[position]):
            continue
        texts = cells.str.strip().str.lower()
        is_a_side = not _SIDES.isdisjoint(words(name)) or bool(texts.isin(["long", "deposit"]).any())
        is_a_side &= _LENGTHS.isdisjoint(words(name))
        if is_a_side and (bad := texts.isin(negatives).to_numpy() & (values > 0)).any():
            row = int(bad.argmax())
            raise DataError(
                f"{table.where(row)}: {table.label(position)!r} is {cells.iloc[row]!r}, but its number is above 0; "
                "give such rows a minus sign"
            )


def _is_number(text: pa.Array, mark: str) -> pa.Array:
    """Null for a missing cell."""
    groups = f"[{_GROUPING}{',' if mark == '.' else '.'}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{groups}\d{{2,3}})*{groups}\d{{3}})"
    grammar = rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+|[{_GROUPING}]?[kKmMbBT%])?"
    return pc.match_substring_regex(text, f"^{grammar}$")


def _floats(text: pa.Array, mark: str) -> Floats | None:
    """Cells that pass `_is_number`, or have nothing but digits, a sign and the mark. None if one of those is amiss."""
    marks = marks_in(text)
    changes = dict.fromkeys(_GROUPING + ("," if mark == "." else "."), "") | {",": "." * (mark == ",")} | _POWERS
    for old, new in changes.items():
        if old in marks or (not old.isascii() and "\ufffd" in marks):
            text = pc.replace_substring(text, old, new)
    values = cast(text, pa.float64())
    return None if values is None else values.to_numpy(zero_copy_only=False)
