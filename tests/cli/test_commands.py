"""The command line, run as users run it."""

import json
import subprocess
import sys

import pytest

from support import ROOT


def python(*arguments, cwd, code=0):
    done = subprocess.run([sys.executable, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def tapewalk(*arguments, **options):
    return python("-m", "tapewalk", *arguments, **options)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "strategies.py").write_text("raise SystemExit('a file of the same name as one of our folders was run')")
    tapewalk("new", "MyIdea", cwd=folder)
    return folder


def test_help_imports_nothing_heavy(tmp_path):
    imported = python("-X", "importtime", "-m", "tapewalk", "--help", cwd=tmp_path).stderr
    assert not {line.split("|")[-1].strip() for line in imported.splitlines()} & {
        "numpy",
        "pandas",
        "numba",
        "pydantic",
    }


def test_what_new_writes_passes_its_tests_and_checks(project):
    assert "2 passed" in python("-m", "pytest", "-q", "test_my_idea.py", cwd=project).stdout
    assert tapewalk("check", "my_idea.yaml", cwd=project).stdout.count("ok   ") == 6


def test_new_overwrites_nothing_and_shadows_no_module(project):
    assert "would be overwritten" in tapewalk("new", "my_idea", cwd=project, code=1).stderr
    assert "is taken" in tapewalk("new", "random", cwd=project, code=1).stderr
    assert "cannot name" in tapewalk("new", "../x", cwd=project, code=1).stderr


def test_a_saved_run_repeats_exactly(project):
    first = tapewalk("run", "my_idea.yaml", "--json", "--out", "out", "--set", "split=0.5", cwd=project)
    again = tapewalk("run", "spec.yaml", "--json", cwd=project / "out")
    assert json.loads(first.stdout)["strategies"].keys() == {"hold", "my_idea"}
    assert first.stdout == again.stdout


def test_seeds_are_reported_by_median_and_range_and_prints_stay_out_of_json(project):
    (project / "seeded.py").write_text(
        "from tapewalk import Strategy\nprint('loaded')\n"
        "class Seeded(Strategy):\n    seed: int = 0\n    def on_candle(self, market):\n"
        "        if market.index == 0:\n            print('hello')\n            market.buy(self.seed)\n"
    )
    spec = "data: my_idea_synthetic.csv\nstrategies: {s: {use: seeded.py:Seeded, seeds: [1, 9, 2]}}"
    (project / "seeded.yaml").write_text(spec)
    found = json.loads(tapewalk("run", "seeded.yaml", "--json", cwd=project).stdout)
    one = found["strategies"]["s (seed 1)"]["total_return"]
    assert found["strategies"]["s"]["total_return"] == pytest.approx(2 * one)
    assert sorted(found["seeds"]["s"][end]["total_return"] / one for end in ("lowest", "highest")) == pytest.approx(
        [1, 9]
    )


def test_check_fails_on_a_leak_and_an_error_is_one_message(project):
    (project / "leak.py").write_text(
        (project / "my_idea.py").read_text("utf-8").replace("candles.close,", "candles.close.shift(-1),")
    )
    leak = ("my_idea.yaml", "--set", "strategies.my_idea.use=leak.py:MyIdea")
    assert "FAILED   my_idea does not look ahead" in tapewalk("check", *leak, cwd=project, code=1).stdout
    message = tapewalk("run", *leak, cwd=project, code=1).stderr
    assert (message.startswith("error: MyIdea: self.average looks ahead"), message.count("\n")) == (True, 1)


def test_the_demo_compares_three_strategies_on_candles_that_it_calls_synthetic(project):
    shown = tapewalk("demo", cwd=project).stdout
    assert all(word in shown for word in ("synthetic", "hold", "momentum", " rl", "Sharpe", "Correlation"))


def test_the_demo_without_tensorflow_runs_the_other_two(project):
    script = "import sys; sys.modules['tensorflow'] = None; from tapewalk.cli.main import main; main()"
    done = python("-c", script, "demo", "--json", cwd=project)
    assert json.loads(done.stdout)["strategies"].keys() == {"hold", "momentum"}
    assert (done.stderr.count("\n"), ".[rl]" in done.stderr) == (1, True)


def test_the_published_schema_is_current(tmp_path):
    published = json.loads((ROOT / "docs" / "spec.schema.json").read_text("utf-8"))
    printed = json.loads(tapewalk("schema", cwd=tmp_path).stdout)

    def keys(schema):  # the rest of the text differs between versions of pydantic
        return {name: list(part["properties"]) for name, part in {"": schema, **schema["$defs"]}.items()}

    assert keys(printed) == keys(published)


def test_a_run_keeps_what_it_reads_from_its_own_output_folder(project):
    tapewalk("run", "my_idea.yaml", "--out", "again", cwd=project)
    before = (project / "again/equity.csv").read_bytes()
    changes = ["--set", "benchmark={path: again/equity.csv, column: hold}"]
    assert "this run reads" in tapewalk("run", "my_idea.yaml", "--out", "again", *changes, cwd=project, code=1).stderr
    assert (project / "again/equity.csv").read_bytes() == before
