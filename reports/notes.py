"""What runs have to say of their own numbers, such as cut weights, delistings and suspect data."""

from tapewalk.reports.formatting import plain
from tapewalk.reports.summary import NamedResult


def shared_and_own(lists: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """The texts that every list has, and what is left of each."""
    shared = [text for text in lists[0] if text and all(text in own for own in lists)] if lists else []
    return shared, [[text for text in own if text and text not in shared] for own in lists]


def notes_of(runs: list[NamedResult]) -> tuple[list[str], list[list[str]]]:
    """The notes that all the runs share, and each one's others."""
    return shared_and_own([[plain(note) for note in run.record.notes] for run in runs])


def note_lines(runs: list[NamedResult]) -> list[str]:
    shared, own = notes_of(runs)
    return [*shared, *(f"{run.name}: {note}" for run, notes in zip(runs, own, strict=True) for note in notes)]
