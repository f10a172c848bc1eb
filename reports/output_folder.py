"""The output folder. A manifest of checksums tells our files from the user's, which are never touched."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tapewalk.common.files import file_digest, move
from tapewalk.common.locks import locked
from tapewalk.errors import SettingError
from tapewalk.reports.csv_export import sheets
from tapewalk.reports.html.page import render
from tapewalk.reports.section import Section
from tapewalk.reports.summary import FORMAT_VERSION, Results, as_json, runs_of

MANIFEST = ".tapewalk-manifest.json"
OWN_FILES = ("report.html", "stats.json", "equity.csv", "fills.csv", "trades.csv")
_DRAFTS = ".tapewalk-draft-"

Checksums = dict[str, list[str]]  # by file name, the contents that are known to be ours


def write_results(
    folder: str | os.PathLike[str],
    results: Results,
    *,
    title: str | None = None,
    notes: Iterable[str] = (),
    sections: Iterable[Section] = (),
    files: Mapping[str, str | bytes] | None = None,
    inputs: Iterable[Path] = (),
) -> Path:
    """Write the page, the statistics, equity, fills and trades, and `files` (name to content). Returns the page's path.

    Either all of them take the place of an earlier run's files, or nothing changes. Those of them that are among this
    run's `inputs` are the user's from then on.
    """
    path, files = Path(folder).expanduser(), files or {}
    _check_names(files)
    contents = {"report.html": render(results, title, notes, sections), **sheets(runs_of(results))}
    if results:
        contents["stats.json"] = _json(as_json(results))
    contents |= {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}
    with _explained(path):
        path.mkdir(parents=True, exist_ok=True)
        with locked(path):
            _publish(path, contents, inputs)
    return path / "report.html"


def check_folder(folder: str | os.PathLike[str], files: Iterable[str] = (), inputs: Iterable[Path] = ()) -> None:
    """Raise now what `write_results` would raise after a long run, as for a file that is not ours."""
    path, names = Path(folder).expanduser(), list(files)
    _check_names(names)
    with _explained(path):
        existing = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
        shutil.rmtree(_new_draft(existing), ignore_errors=True)
        if existing == path:
            with locked(path):
                ours = _ours(path, inputs)
                _refuse_foreign(path, [*OWN_FILES, *names], ours)
                for name in ours:
                    move(path / name, path / name)  # it fails if a spreadsheet on Windows has the file open


def _check_names(names: Iterable[str]) -> None:
    taken = {*OWN_FILES}
    for name in names:
        if not _is_plain(name) or name.lower() in taken:
            raise SettingError(f"{name!r} cannot be written with the results: it needs a plain file name of its own")
        taken.add(name.lower())


def _is_plain(name: str) -> bool:
    return name not in ("", ".", "..") and not name.startswith(".tapewalk-") and not set(name) & set("/\\:\0")


@contextlib.contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is a file, not a folder" if os.path.isfile(folder) else error.strerror or error
        raise SettingError(f"cannot write results to {folder}: {cause}") from error


def _new_draft(folder: Path) -> Path:
    """Not by `tempfile`, which on Windows keeps trying in a folder that it may not write to, and keeps
    other users out of what it makes.
    """
    draft = folder / f"{_DRAFTS}{os.urandom(6).hex()}"
    draft.mkdir()
    return draft


def _json(value: object) -> bytes:
    return json.dumps(value, indent=2, allow_nan=False).encode() + b"\n"


def _manifest(folder: Path) -> Checksums:
    path = folder / MANIFEST
    if not os.path.lexists(path):
        return {}
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] > FORMAT_VERSION:
            raise SettingError(f"{folder} was written by a later Tapewalk: upgrade, or choose another folder")
        return {name: list(checksums) for name, checksums in stored["files"].items() if _is_plain(name)}
    except SettingError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SettingError(
            f"{path} is damaged, so it cannot tell which files are ours: choose another folder"
        ) from None


def _checksum(path: Path) -> str:
    """Empty for a link, which is never ours, and for what is not there."""
    return "" if path.is_symlink() else file_digest(path)


def _ours(folder: Path, inputs: Iterable[Path]) -> Checksums:
    """The files that are still as we wrote them, and that this run does not read."""
    known, read = _manifest(folder), {path.resolve() for path in inputs}
    found = {name: _checksum(folder / name) for name in known if (folder / name).resolve() not in read}
    return {name: [checksum] for name, checksum in found.items() if checksum and checksum in known[name]}


def _refuse_foreign(folder: Path, names: Iterable[str], ours: Checksums) -> None:
    if foreign := [name for name in names if name not in ours and os.path.lexists(folder / name)]:
        raise SettingError(
            f"{folder} holds {', '.join(foreign)}, which Tapewalk did not write, which changed since, or which "
            "this run reads; "
            f"nothing was overwritten: move {'it' if len(foreign) == 1 else 'them'}, or choose another folder"
        )


def _publish(folder: Path, contents: Mapping[str, bytes], inputs: Iterable[Path]) -> None:
    old = _ours(folder, inputs)
    new = {name: [hashlib.sha256(content).hexdigest()] for name, content in contents.items()}
    # A file of the user's that already has the right content, such as the spec that is being run, is left to them.
    new = {name: new[name] for name in new if name in old or [_checksum(folder / name)] != new[name]}
    _refuse_foreign(folder, new, old)
    both = {name: old.get(name, []) + new.get(name, []) for name in old | new}
    draft = _new_draft(folder)
    try:
        (draft / "new").mkdir()
        (draft / "old").mkdir()
        for name in new:
            _write(draft / "new" / name, contents[name])
        for stage, checksums in (("before", old), ("during", both), ("after", new)):
            _write(draft / stage, _json({"version": FORMAT_VERSION, "files": checksums}))
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    _swap(folder, draft, list(old), list(new))
    for leftover in folder.glob(f"{_DRAFTS}*"):  # this run's, and those of any that was killed
        shutil.rmtree(leftover, ignore_errors=True)


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _swap(folder: Path, draft: Path, old: list[str], new: list[str]) -> None:
    """Only renames, undone if one fails. Meanwhile the manifest owns both runs' files, so a rerun mends even a kill."""
    moves = [(folder / name, draft / "old" / name) for name in old]
    moves += [(draft / "new" / name, folder / name) for name in new]
    begun = []
    try:
        move(draft / "during", folder / MANIFEST)
        for source, target in moves:
            begun.append((source, target))
            move(source, target)
        move(draft / "after", folder / MANIFEST)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                move(target, source)
        if old:
            move(draft / "before", folder / MANIFEST)
        else:
            (folder / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(draft, ignore_errors=True)
        raise
