"""Every other command on a YAML spec, in a fresh process, at one size and at ten times that."""

import tempfile
from functools import partial
from pathlib import Path

from harness import EXAMPLES, Row, best, process
from workloads import label, random_walk

LAUNCH = "from tapewalk.cli.main import main; main()"
SPECS = {
    "search.yaml": f"""
data: candles.csv
strategies: {{cross: {{use: '{EXAMPLES / "crossover.py"}:Crossover'}}}}
sweep: {{grid: {{fast: {{from: 5, to: 43, step: 2}}, slow: {{from: 50, to: 140, step: 10}}}}}}
walk_forward: {{folds: 5}}
""",
    "policy.yaml": "data: candles.csv\nsplit: 0.7\nstrategies: {rl: {use: policy, train: {episodes: 100000}}}",
    "top.yaml": f"""
data: {{assets: 'asset*.csv'}}
strategies: {{top: {{use: '{EXAMPLES / "top_momentum.py"}:TopMomentum'}}}}
""",
}
COMMANDS = {
    "`inspect`": ["inspect", "candles.csv"],
    "`run --out`, five example strategies": ["run", EXAMPLES / "showcase.yaml", "--data=candles.csv", "--out=out"],
    "`run`, top 5 of 10 assets": ["run", "top.yaml"],
    "`sweep`, 200 trials": ["sweep", "search.yaml"],
    "`walk-forward`, 5 folds of 200": ["walk-forward", "search.yaml"],
    "`train`, 100,000 episodes": ["train", "policy.yaml", "--fresh"],
}


def rows():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in SPECS.items():
            (folder / file).write_text(text)
        start = best(partial(process, "import numba, pandas"))
        for count in (20_000, 200_000):
            for seed, file in enumerate(["candles", *(f"asset{number}" for number in range(10))]):
                random_walk(count, seed).round(2).to_csv(folder / f"{file}.csv", index_label="time")
            for work, arguments in COMMANDS.items():
                (first, _), (seconds, peak) = (process(LAUNCH, *arguments, folder=folder) for _ in range(2))
                yield Row(work, label(count), seconds, "`import numba, pandas`", start, None, first, peak)
