import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

import pcrobust
from pcrobust.judging.intervals import paired_interval, sign_test
from pcrobust.results.comparison import Change, _judged
from tests import toys
from tests.results.test_released import RELEASED

SIZES = (32, 34, 36, 38)


class Sized(pcrobust.Dataset):
    """A ring's class is given by its number of points."""

    name = "sized"
    top: float = 0.5

    def load(self, folder):
        clouds = [cloud for size in SIZES for cloud in toys.rings(20, size, self.top)]
        ids = [f"ring{n}" for n in range(80)]
        return pcrobust.Samples.of(clouds, np.arange(80) // 20, ids, ["a", "b", "=c", "d"])


class Counter(pcrobust.Model):
    """Errs if a point is above 0.7, or above 0.501 in the `weak` class."""

    name = "counter"
    weak: int | None = None

    def load(self):
        def scores(_, points):
            own = SIZES.index(points.shape[1])
            high = points[..., 1].amax(1, keepdim=True) > (0.501 if own == self.weak else 0.7)
            return torch.eye(4)[(own + high[:, 0].long()) % 4]

        return toys.Shell(torch.nn.Identity(), scores)


@pytest.fixture
def run(run_toys):
    def into(folder, *more, limit=None, **changes):
        base = {
            "datasets": ["sized"],
            "models": ["counter"],
            "attacks": ["gamble"],
            "threat": {"radius": 0.3},
        }
        experiments = [base | each for each in (changes, *more)]
        run_toys(*experiments, plugins=[Sized, Counter], limit=limit)
        return Path("out").rename(folder)

    return into


def test_a_planted_regression_is_found_in_its_class(run, cli):
    a, b = run("a"), run("b", models=[{"name": "counter", "weak": 2}])
    before, after = (pcrobust.load_results(each) for each in (a, b))
    then, now = (each.records(each.rows[0]["id"]) for each in (before, after))
    lost = then["id"][now["success"] & ~then["success"]].tolist()
    whole, planted = pcrobust.compare(before, after).regressions
    assert (whole.class_name, planted.class_name, planted.figure) == (None, "=c", "robust_accuracy")
    assert planted.lost == whole.lost == lost and whole.interval == paired_interval(0, len(lost), 80)
    assert [each.verdict for each in pcrobust.compare(b, a).changes] == [None, "better", "better"]

    shown = {
        form: cli("compare", a, b, "--format", form).stdout
        for form in ("text", "markdown", "latex", "csv", "json")
    }
    assert (
        shown["text"].startswith("B is worse than A in 1 of 1 rows (by class: =c).")
        and lost[0] in shown["text"]
    )
    assert "| =c |" in shown["markdown"] and "& =c &" in shown["latex"]
    assert list(csv.DictReader(shown["csv"].splitlines()))[-1]["class_name"] == "'=c"
    assert json.loads(shown["json"])["changes"][-1]["lost"] == lost


def test_another_seed_is_no_regression(run, cli):
    a = run("a")
    for seed in 1, 2, 3:
        other = pcrobust.run("suite.yaml", f"seed{seed}", plugins=[toys, Sized, Counter], seed=seed)
        changes = pcrobust.compare(a, other).changes
        assert len(changes[1].lost) > 5 and not any(change.verdict for change in changes)
    assert cli("compare", a, "seed1").stdout.startswith("No regression")


def test_swept_seeds_count_each_cloud_once(run):
    sweep = {"seed": [0, 1, 2]}
    a, b = run("a", sweep=sweep), run("b", sweep=sweep, models=[{"name": "counter", "weak": 2}])
    whole, planted = pcrobust.compare(a, b).regressions
    assert (whole.clouds, planted.clouds, planted.class_name) == (80, 20, "=c")
    assert whole.before == pytest.approx(pcrobust.load_results(a).seed_summaries()[0]["robust_accuracy"])


def test_false_alarms_are_rare_among_many_classes():
    random, alarms = np.random.default_rng(0), 0
    blank = Change("row", "robust_accuracy", None, 60, 0.5, 0.5, (0, 0), [], [], 1)
    for _ in range(200):
        counts = random.multinomial(60, [0.12, 0.12, 0.76], 40)[:, :2]
        changes = [
            replace(blank, lost=["x"] * lost, gained=["x"] * gained, p_value=sign_test(gained, lost))
            for lost, gained in counts
        ]
        alarms += any(change.verdict for change in _judged(changes))
    assert alarms <= 10


def test_the_sign_test_is_the_binomial_one():
    for gained, lost in (0, 6), (3, 3), (9, 2), (40, 61), (1, 0):
        assert sign_test(gained, lost) == pytest.approx(binomtest(gained, gained + lost).pvalue)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"threat": {"points": 2}}, "its threat is move, <=1 points, where B has move, <=2 points"),
        ({"attacks": [{"name": "lift", "by": 0.1, "label": "lift"}]}, "by is 0.3 in A and 0.1 in B"),
        ({"datasets": [{"name": "sized", "top": 0.4}]}, "has other points in B"),
        ({"datasets": [{"name": "rings", "installed": False}]}, "did not run in B: put the rings"),
    ],
)
def test_rows_that_cannot_be_compared_say_why(run, cli, changes, reason):
    base = {"attacks": ["lift"], "threat": {"points": 1}}
    result = cli("compare", run("a", limit=4, **base), run("b", limit=4, **base | changes))
    assert result.exit_code == 2 and reason in result.stdout


def test_the_shared_rows_and_clouds_are_compared(run):
    found = pcrobust.compare(run("a", {"name": "more"}, limit=8), run("b", limit=5))
    assert {change.clouds for change in found.changes} == {5} and "5 are in both" in found.notes[0]
    assert found.uncompared == [("more/sized/counter/gamble/none", "only A has it")]


def test_results_of_0_3_0_can_be_compared():
    found = pcrobust.compare(RELEASED / "quick", shutil.copytree(RELEASED / "quick", "copy"))
    assert [(change.before, change.after) for change in found.changes] == [(1, 1), (0, 0)] * 2


def test_a_parameter_that_a_run_predates_matters_only_if_it_is_on(run, run_toys):
    def pgd(folder, **settings):
        return run(folder, models=["ceiling"], datasets=["rings"], attacks=[attack | settings])

    attack = {"name": "pgd", "label": "pgd", "steps": 1, "radius": 0.05}
    gated = {"attacks": [attack], "require": {"baseline": {"path": "old", "max_drop": 0.5}}}
    file = Path(pgd("old"), "results.json")
    stored = json.loads(file.read_text())
    del stored["rows"][0]["params"]["momentum"]
    file.write_text(json.dumps(stored))
    assert not pcrobust.compare("old", pgd("same")).uncompared
    assert run_toys(gated).requirements[0]["reason"].startswith("0 clouds lost")
    assert "momentum is None in A" in pcrobust.compare("old", pgd("other", momentum=1)).uncompared[0][1]
