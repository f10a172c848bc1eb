"""`python3 do.py demo` or `python3 do.py test`: set up a virtual environment in `.venv`, then run that.

Further arguments go to `tapewalk demo` or to pytest. `TAPEWALK_VENV` names another folder for the environment.
"""

import os
import platform
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
NEWEST_FOR_TENSORFLOW = (3, 14)
# The extra that each task needs, and its command.
TASKS = {
    "demo": ("rl", ["-m", "tapewalk", "demo"]),
    "test": ("dev", ["-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]),
}


def source_files() -> list[str]:
    folders = [marker.parent for marker in ROOT.glob("*/__init__.py")]
    return sorted(str(path) for folder in folders for path in folder.rglob("*.*") if path.suffix != ".pyc")


def set_up(extra: str) -> Path:
    """The environment's Python, with Tapewalk and an extra installed."""
    folder = Path(os.environ.get("TAPEWALK_VENV") or ROOT / ".venv")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, wanted = folder / f"installed-{extra}", f"{ROOT}\n".encode() + (ROOT / "pyproject.toml").read_bytes()
    wanted += "".join(source_files()).encode()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing into {folder}; the first time takes a few minutes.", file=sys.stderr, flush=True)
        venv.create(folder, with_pip=True)
        # A strict install is a tree of links that editors and mypy can follow. It is made again when files come or go.
        editable = ["--config-settings", "editable_mode=strict", "--editable", f".[{extra}]"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *editable], cwd=ROOT, check=True)
        stamp.write_bytes(wanted)
    return python


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Tapewalk needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extra, command = TASKS[sys.argv[1]]
    is_intel_mac = (sys.platform, platform.machine()) == ("darwin", "x86_64")
    if extra == "rl" and (is_intel_mac or sys.version_info[:2] > NEWEST_FOR_TENSORFLOW):
        extra = "testing"  # the demo then leaves its policy out, and says so
    try:
        python = set_up(extra)
    except subprocess.CalledProcessError:
        sys.exit("Setting up failed; the messages above say why.")
    sys.exit(subprocess.run([python, *command, *sys.argv[2:]], cwd=ROOT if extra == "dev" else None).returncode)


if __name__ == "__main__":
    main()
