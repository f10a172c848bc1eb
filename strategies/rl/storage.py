"""A trained policy and its file: a NumPy archive of the weights and a JSON header. Nothing in it is pickled."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.files import write_whole
from tapewalk.errors import PolicyError, SettingError
from tapewalk.strategies.rl.network import Network
from tapewalk.strategies.rl.rewards import Ladder
from tapewalk.strategies.rl.sizing import Sizing

FORMAT, VERSION = "tapewalk policy", 2
# What reading a truncated, altered or foreign archive can raise. Each part of a zip file has a checksum.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, LookupError, TypeError, RuntimeError)


@dataclass(frozen=True, eq=False)
class Trained:
    network: Network
    indicators: tuple[str, ...]
    code: dict[str, str]  # the hash of each of the user's own indicators
    scales: Floats
    holdings: Ladder | Sizing
    interval: pd.Timedelta  # between decisions
    first: pd.Timestamp  # the opening times of the first and last training candles
    last: pd.Timestamp
    training: dict[str, Any]  # the settings and costs, for the record
    curves: dict[str, pd.Series]
    tolerance: float = 0.0  # with which it was traded

    def to_bytes(self) -> bytes:
        header = {
            "format": FORMAT,
            "version": VERSION,
            "indicators": self.indicators,
            "code": self.code,
            "holdings": asdict(self.holdings),
            "tolerance": self.tolerance,
            "interval_seconds": self.interval.total_seconds(),
            "span": [self.first.isoformat(), self.last.isoformat()],
            "training": self.training,
            "curves": {name: [curve.index.tolist(), curve.tolist()] for name, curve in self.curves.items()},
        }
        return pack({"header": np.bytes_(json.dumps(header)), "scales": self.scales, **self.network._asdict()})


def pack(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        parts = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
    return {name: np.load(io.BytesIO(part), allow_pickle=False) for name, part in parts.items()}


def save(path: Path, trained: Trained) -> None:
    check_replaceable(path)
    try:
        write_whole(path, trained.to_bytes())
    except OSError as error:
        raise PolicyError(f"the policy cannot be saved to {path}: {error.strerror}") from error


def read_policy(path: Path) -> Trained:
    if not path.is_file():
        raise PolicyError(f"there is no policy file {path}")
    try:
        arrays = unpack(path)
        header = json.loads(arrays["header"].item())
        if header["format"] == FORMAT and header["version"] > VERSION:
            raise PolicyError(
                f"{path} is a policy of format {header['version']}, and this Tapewalk reads up to {VERSION}: upgrade it"
            )
        return _rebuild(header, arrays)
    except PermissionError as error:
        raise PolicyError(f"{path} cannot be read: {error.strerror}") from error
    except (*DAMAGE, AttributeError, SettingError) as error:
        raise PolicyError(f"{path} is damaged, or is not a policy file") from error


def _rebuild(header: dict[str, Any], arrays: dict[str, Any]) -> Trained:
    names = tuple(map(str, header["indicators"]))
    holdings = (Sizing if "every" in header["holdings"] else Ladder)(**header["holdings"])
    network, scales = Network(*(arrays[name].astype(np.float32) for name in Network._fields)), arrays["scales"]
    members, units, width = network.hidden.shape
    levels, outputs = (len(holdings.units), (3, units + 1)) if isinstance(holdings, Ladder) else (0, (1, units + width))
    if not (
        header["format"] == FORMAT
        and members > 0
        and width == len(names) + levels + 1
        and network.output.shape == (members, *outputs)
        and scales.shape == (2, len(names))
        and all(np.isfinite(values).all() for values in (*network, scales))
    ):
        raise ValueError("the parts do not fit each other")
    curves = {name: pd.Series(y, pd.Index(x, name="episodes"), float) for name, (x, y) in header["curves"].items()}
    interval = pd.Timedelta(seconds=header["interval_seconds"])
    first, last = (pd.Timestamp(time).tz_convert("UTC") for time in header["span"])
    code, training, tolerance = dict(header["code"]), header["training"], float(header.get("tolerance", 0))
    return Trained(network, names, code, scales, holdings, interval, first, last, training, curves, tolerance)


def check_replaceable(path: Path) -> None:
    """Only a policy that this release can read is ever overwritten."""
    if path.exists():
        try:
            read_policy(path)
        except PolicyError as error:
            raise PolicyError(f"{path} exists and is not a readable policy, so it is kept: save elsewhere") from error
