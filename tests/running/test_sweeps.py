import csv
from pathlib import Path

import numpy as np
import pytest

from pcrobust import InputError
from pcrobust.judging.intervals import wilson_interval
from pcrobust.reports.charts import sweep_chart
from pcrobust.running import tasks
from tests import toys

GAMBLE = {"attacks": ["gamble"], "datasets": [{"name": "rings", "count": 30, "limit": 20}]}
STUDY = GAMBLE | {"sweep": {"radius": [0.1, 0.4], "seed": [0, 1, 2]}}


def test_a_swept_row_is_the_row_of_a_run_with_those_values(run_toys):
    rows = run_toys(STUDY).rows
    assert [row["sweep"] for row in rows] == [{"radius": r, "seed": s} for r in (0.1, 0.4) for s in (0, 1, 2)]
    assert rows[-1]["id"].endswith("/gamble/none/radius=0.4/seed=2")
    assert len({row["hashes"]["data"] for row in rows}) == 1
    assert len({tuple(row["record_files"]) for row in rows}) == len(toys.calls) == 6
    (alone,) = run_toys(GAMBLE | {"threat": {"radius": 0.4}}).rows
    assert alone["record_files"] == rows[3]["record_files"] and len(toys.calls) == 6


def test_the_seed_option_changes_the_draws_and_not_the_sample(run_toys, cli):
    rows = run_toys(STUDY).rows
    assert cli("run", "suite.yaml", "--seed", 2, "--plugin", toys.__file__, "--out", "other").exit_code == 0
    lines = list(csv.DictReader(Path("other/tables.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(line["radius"], float(line["mean_displacement_all"])) for line in lines] == [
        (row["labels"]["radius"], row["mean_displacement_all"]) for row in rows[2::3]
    ]


def test_clean_clouds_are_classified_once(run_toys, monkeypatch):
    runs, run = [], tasks.Classify.run
    monkeypatch.setattr(tasks.Classify, "run", lambda *arguments: runs.append(1) or run(*arguments))
    run_toys(STUDY)
    assert len(runs) == 1


def test_seeds_are_summed_up_and_not_pooled(run_toys):
    results = run_toys(STUDY)
    values = [row["robust_accuracy"] for row in results.rows[3:]]
    mean, spread = np.mean(values), np.std(values, ddof=1)
    small, large = results.seed_summaries()
    assert spread > 0 and large["seeds"] == [0, 1, 2] and not results.worst_cases()
    assert (large["robust_accuracy"], large["robust_accuracy_spread"]) == pytest.approx((mean, spread))
    assert small["robust_accuracy_interval"] == pytest.approx(wilson_interval(20, 20))
    tables = Path("out/tables.md").read_text(encoding="utf-8")
    assert tables.count("| gamble |") == 2 and "| gamble | 0.4 | 20/20 |" in tables
    assert f"| {100 * mean:.1f} ± {100 * spread:.1f}<br>" in tables
    (curve,) = sweep_chart(results.typed_rows).curves
    assert curve.line[:, 1] == pytest.approx([1, mean])
    assert curve.intervals[1] == pytest.approx(large["robust_accuracy_interval"])
    assert Path("out/figures/toy.pdf").exists()


def test_a_requirement_has_to_hold_at_every_value_and_seed(run_toys):
    results = run_toys(STUDY | {"require": {"robust_accuracy": {"min": 0.8}}})
    assert [check["passed"] for check in results.requirements] == [True] * 3 + [False] * 3


def test_a_baseline_is_paired_seed_by_seed(run_toys):
    experiment = GAMBLE | {"sweep": {"radius": 0.3, "seed": [0, 1]}}
    run_toys(experiment)
    Path("out").rename("before")
    results = run_toys(experiment | {"require": {"baseline": {"path": "before", "max_drop": 0.2}}})
    assert [check["reason"][:26] for check in results.requirements] == ["0 clouds lost and 0 gained"] * 2


def test_a_seed_that_failed_leaves_no_summary(run_toys):
    class Fickle(toys.Gamble):
        name = "fickle"

        def run(self, *arguments):
            assert not toys.calls
            return super().run(*arguments)

    experiment = GAMBLE | {"attacks": ["fickle"], "sweep": {"radius": 0.1, "seed": [0, 1]}}
    results = run_toys(experiment, plugins=[Fickle])
    assert [row["status"] for row in results.rows] == ["ok", "failed"]
    assert results.seed_summaries()[0]["robust_accuracy"] is None
    assert "| fickle | failed | - |" in Path("out/tables.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sweep": {"raduis": [1]}}, "Did you mean 'radius'"),
        ({"sweep": {"radius": []}}, "sweep.radius: .* at least 1"),
        ({"sweep": {"radius": [0.1, -1]}}, r"sweep.radius\[1\]"),
        ({"sweep": {"seed": [1, 1]}}, "seed has a value twice"),
        ({"sweep": {"points": [True]}}, "true or false"),
        ({"sweep": {"seed": list(range(40)), "points": list(range(1, 41))}}, "1,600 combinations"),
        ({"sweep": {"angle": [10]}}, "has no angle"),
        ({"sweep": {"bound": ["hausdorff", "displacement"]}}, "has no radius"),
        ({"sweep": {"points": [1, 2]}, "attacks": [{"name": "lift", "points": 1}]}, "sets its own points"),
        ({"sweep": {"points": [1, 2]}, "attacks": []}, "attacks is required for a sweep over points"),
        ({"figure": "success_rate"}, "figure needs show: matrix"),
    ],
)
def test_a_sweep_that_makes_no_sense_is_refused(run_toys, change, message):
    with pytest.raises(InputError, match=message):
        run_toys(change)
