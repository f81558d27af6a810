"""Reports speak of the latest run, and no file of the user's is ever replaced."""

import shutil
from pathlib import Path

import pytest

import pcrobust
from pcrobust import InputError
from tests import toys
from tests.results.test_released import RELEASED

PASSING = {
    "attacks": [{"name": "lift", "by": 0.1}],
    "threat": {"points": 1},
    "require": {"robust_accuracy": {"min": 0.5}},
}
WEAK = {"models": [{"name": "ceiling", "height": 0.55}]}
VERDICTS = "summary.md", "junit.xml", "report.html"


def shown(name="summary.md"):
    return Path("out", name).read_text(encoding="utf-8")


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "pointnett"], "pointnett"),
        (["--model", "{name: ["], "expected"),
        (["--limit", "0"], "at least 1"),
        (["--dataset", "{name: files, path: absent}"], "does not exist"),
    ],
)
def test_a_run_that_stops_replaces_an_earlier_pass_and_keeps_its_results(run_toys, cli, arguments, cause):
    before = run_toys(PASSING)
    command = "run", "suite.yaml", "--out", "out", "--plugin", toys.__file__, *arguments
    assert cli(*command, "--dry-run").exit_code == 2 and "Passed" in shown()
    assert cli(*command).exit_code == 2
    assert all(cause in shown(name) and "Passed" not in shown(name) for name in VERDICTS)
    assert 'errors="1"' in shown("junit.xml") and pcrobust.load_results("out").rows == before.rows
    assert run_toys(PASSING).rows == before.rows and "Passed" in shown()


def test_no_pass_is_on_show_during_a_run_or_after_an_interruption(run_toys, monkeypatch):
    def interrupted(*arguments):
        assert "has not finished" in shown()
        raise KeyboardInterrupt

    run_toys(PASSING)
    monkeypatch.setattr(toys.Lift, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_toys(PASSING | WEAK)
    assert "interrupted" in shown()


def test_a_failed_cell_replaces_the_page_too(run_toys):
    run_toys(PASSING)
    run_toys(PASSING | {"attacks": [{"name": "misbehave", "how": "crash"}]})
    assert all("ZeroDivisionError" in shown(name) for name in VERDICTS)


def test_only_speaks_of_its_own_experiments(run_toys):
    run_toys(PASSING | {"name": "first"}, {"name": "second"})
    run_toys(PASSING | WEAK | {"name": "first"}, WEAK | {"name": "second"}, only="second")
    assert "no requirement was set" in shown() and "latest run: first" in shown()
    assert not [name for name in VERDICTS if "min 0.5" in shown(name)]
    assert len(pcrobust.load_results("out").requirements) == 1 and "From an earlier run" in shown("tables.md")


@pytest.mark.parametrize(
    "other",
    [
        {"datasets": [{"name": "rings", "installed": False}]},
        {"attacks": [{"name": "misbehave", "how": "crash"}]},
    ],
)
def test_a_failure_is_named_before_a_cell_that_did_not_run(run_toys, other):
    run_toys(PASSING | other | {"name": "first"}, PASSING | WEAK)
    headline, _, line, *_ = shown().splitlines()
    assert (
        headline == "# Robustness. Failed: 1 of 2 requirements not met. Incomplete: 1 of 2 cells did not run"
    )
    assert "measured 0" in line


@pytest.mark.parametrize(
    "name", ["tables.tex", "summary.md", "figures/toy.png", "results.incomplete.json", ".lock", "report.html"]
)
def test_a_file_of_the_users_stops_the_run_before_any_work(run_toys, name):
    Path("out/figures").mkdir(parents=True)
    Path("out", name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}.* not written by pcrobust"):
        run_toys({"show": "robust_curve"})
    assert contents() == {Path("out", name): b"mine"} and not toys.calls


def test_a_report_that_the_user_has_edited_is_theirs(run_toys):
    run_toys()
    Path("out/tables.tex").write_text(edited := shown("tables.tex") + "% my caption")
    with pytest.raises(InputError, match="edited since"):
        run_toys()
    assert shown("tables.tex") == edited


def test_other_files_stay_and_outdated_figures_go(run_toys):
    Path("out/figures").mkdir(parents=True)
    mine = [Path("out", name) for name in ("notes.md", "figures/mine.png", "report.incomplete.html")]
    for path in mine:
        path.write_text("mine")
    run_toys({"show": "robust_curve"})
    run_toys()
    assert [path.read_text() for path in mine] == ["mine"] * 3 and not Path("out/figures/toy.png").exists()


def test_a_folder_of_release_0_3_0_is_taken_over_but_not_a_users_file_in_it(run_toys):
    shutil.copytree(RELEASED / "quick", "out")
    Path("out/tables.md").write_text("## My own tables")
    with pytest.raises(InputError, match="tables.md"):
        run_toys()
    shutil.rmtree("out")
    shutil.copytree(RELEASED / "quick", "out")
    assert run_toys().exit_status == 0 and "rings" in shown("tables.md")
    (kept,) = Path("out").glob("results.earlier-*.json")
    assert pcrobust.load_results(kept).rows == pcrobust.load_results(RELEASED / "quick").rows


@pytest.mark.parametrize("journal", [True, False], ids=["journal", "as release 0.3.0 left it"])
def test_an_export_leaves_only_the_current_clouds(run_toys, cli, journal):
    def exported(form, pattern):
        assert cli("export", "out", "--format", form).exit_code == 0
        return sorted(path.name for path in Path("out/export").rglob(pattern))

    run_toys()
    assert (len(exported("npz", "*.npz")), len(exported("ply", "*.ply"))) == (1, 10)
    assert len(exported("ply", "*.npz")) == 1
    (next(Path("out/export").glob("*/")) / "mine.ply").write_text("mine")
    if not journal:
        Path("out/export/.pcrobust").unlink()
    run_toys({"models": [{"name": "ceiling", "height": 0.71}], "attacks": [{"name": "lift", "every": 5}]})
    assert exported("ply", "*.ply") == ["mine.ply", "ring0.ply", "ring5.ply"]


def test_an_export_does_not_replace_a_file_of_the_users(run_toys, cli):
    run_toys()
    Path("pictures").mkdir()
    Path("pictures/toy.png").write_text("mine")
    assert cli("export", "out", "--format", "png", "--out", "pictures").exit_code == 2
    assert contents("pictures") == {Path("pictures/toy.png"): b"mine"}
