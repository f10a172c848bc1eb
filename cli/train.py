"""`tapewalk train`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tapewalk.cli.options import DataFile, Overrides, SpecFile
from tapewalk.errors import SettingError

if TYPE_CHECKING:
    from tapewalk.strategies.rl.storage import Trained


def train(
    spec_file: SpecFile,
    data: DataFile = None,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Also save each policy here, as NAME.npz.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Ignore earlier policies and checkpoints.")] = False,
    overrides: Overrides = None,
) -> None:
    """Train a spec's policies on the candles before its split. It resumes where it stopped, and `run` reuses them."""
    from tapewalk.specs.spec import Spec
    from tapewalk.strategies.rl import storage
    from tapewalk.strategies.rl.policy import Policy

    spec = Spec(spec_file, data=data, overrides=overrides or ())
    policies = {
        name if seed is None else f"{name}-seed{seed}": strategy
        for name in spec.strategies
        for seed, strategy in spec.seeded(name).items()
        if isinstance(strategy, Policy) and strategy.load is None
    }
    if not policies:
        raise SettingError(f"{spec_file} has no policy to train: add a strategy such as rl: {{use: policy}}")
    files = {} if out is None else _files(out.expanduser(), list(policies))
    for path in files.values():
        storage.check_replaceable(path)
    for name, policy in policies.items():
        policy.reuse &= not fresh
        try:
            fitted = spec.tester.segment(policy, slice(spec.tester.first), spec.tester.first, spec.feed.length).fitted
        except KeyboardInterrupt:
            print(f"Stopped. Run it again{', without --fresh,' if fresh else ''} to go on from here.", file=sys.stderr)
            raise
        assert isinstance(fitted, Policy)
        print(f"{name}: {_summary(fitted.trained)}")
        if name in files:
            storage.save(files[name], fitted.trained)
            print(f"Wrote {files[name]}", file=sys.stderr)


def _files(folder: Path, names: list[str]) -> dict[str, Path]:
    stems = {name: re.sub(r"[^\w-]", "_", name) for name in names}
    if len({stem.lower() for stem in stems.values()}) < len(names):
        raise SettingError("two policies would share a file name: let their names differ in more than case or signs")
    return {name: folder / f"{stem}.npz" for name, stem in stems.items()}


def _summary(trained: "Trained") -> str:
    reward = trained.curves["reward"]
    return (
        f"{trained.training['settings']['method']} method, candles from {trained.first:%Y-%m-%d} to "
        f"{trained.last:%Y-%m-%d}; the mean reward went from {reward.iloc[0]:.4f} to {reward.iloc[-1]:.4f}"
    )
