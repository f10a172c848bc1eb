"""Files: writing one so that a failure leaves the earlier one whole, and telling what and whose one is."""

import contextlib
import functools
import hashlib
import importlib
import os
import site
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from platformdirs import user_cache_dir

OWN_FOLDER = Path(__file__).parent.parent  # the package `tapewalk`, as it is installed
# Seconds between attempts to rename. On Windows, virus scanners and indexers hold a new file for a moment.
_PAUSES = (0.01, 0.04, 0.15, 0.3, 0.5) if sys.platform == "win32" else ()


class FileInUse(PermissionError):
    """Windows renames no file that a program has open."""


def cache_folder() -> Path:
    """Where compiled kernels and downloads are kept. `TAPEWALK_CACHE` moves it; deleting it is harmless."""
    return Path(os.environ.get("TAPEWALK_CACHE") or user_cache_dir("tapewalk", appauthor=False))


def own_sources(*packages: str) -> list[Path]:
    """The source files of some of Tapewalk's packages, with those at its top; all of them if none is named."""
    folders = [OWN_FOLDER / name for name in packages] or [path.parent for path in OWN_FOLDER.glob("*/__init__.py")]
    return sorted({*OWN_FOLDER.glob("*.py"), *(path for folder in folders for path in folder.rglob("*.py"))})


@functools.cache
def sources_digest(*packages: str) -> str:
    """A hash of `own_sources`, and of the versions of Python and of the libraries that they compute with."""
    versions = [sys.version, *(importlib.import_module(name).__version__ for name in ("numpy", "pandas", "numba"))]
    return hashlib.sha256(repr([*versions, *map(file_digest, own_sources(*packages))]).encode()).hexdigest()[:16]


def move(source: Path, target: Path) -> None:
    """Rename a file, in place of any that has the new name."""
    for pause in (*_PAUSES, None):
        try:
            return os.replace(source, target)
        except PermissionError as error:
            if pause is not None:
                time.sleep(pause)
            elif _PAUSES and (not target.exists() or (target.is_file() and os.access(target, os.W_OK))):
                raise FileInUse(error.errno, f"{target.name} is open in another program; close it") from error
            else:
                raise


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path with the same suffixes as `path`; it takes the place of `path` if the block ends well."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    draft = final.with_name(f".draft-{os.urandom(6).hex()}-{final.name}")
    try:
        yield draft
        move(draft, final)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def file_digest(path: str | os.PathLike[str]) -> str:
    """Its SHA-256; empty for anything but a readable file."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def as_prefixes(folders: Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    """What the paths of the files in these folders can begin with."""
    return tuple({os.path.join(spelled(folder), "") for folder in folders for spelled in (os.fspath, os.path.realpath)})


@functools.cache
def installed_folders() -> tuple[str, ...]:
    """The prefixes of Python's own files and of installed packages'."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    # On Windows the environment's top folder is among these, and a user's own files may be in it.
    sites = [folder for folder in site.getsitepackages() if folder not in (sys.prefix, sys.base_prefix)]
    return as_prefixes([*folders, *sites, site.getusersitepackages()])
