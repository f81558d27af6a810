import csv
from pathlib import Path

import numpy as np
import pytest

from pcrobust import InputError
from pcrobust.judging.intervals import mean_interval
from pcrobust.judging.overlap import critical_overlap
from pcrobust.reports.formats import as_text

HALF = {"name": "lift", "every": 2, "label": "half"}


def published(figures, columns=("success_percent", "points")):
    return {"published": {"source": "Somewhere", "columns": list(columns), "figures": figures}}


def written(name):
    return Path("out", name).read_text(encoding="utf-8-sig")


def test_every_format_has_our_figure_beside_the_published_one(run_toys):
    results = run_toys(
        {"attacks": [HALF, "lift"]} | published({"half": [60, None], "rings": {"lift": [12.5, 1]}})
    )
    assert "| 50.0<br>[24, 76]<br>pub. 60 |" in written("tables.md")
    assert "pub. 12.5\\*" in written("tables.md")
    assert r"50.0\\\scriptsize {[}24, 76]\\\scriptsize pub. 60\end{tabular}" in written("tables.tex")
    assert "pub. 12.5*" in as_text(results)
    first, second = csv.DictReader(written("tables.csv").splitlines())
    assert [first[name] for name in ("success_rate", "published_success_rate", "published_source")] == [
        *("0.5", "0.6", "Somewhere")
    ]
    assert (first["published_mean_points_all"], second["published_mean_points_all"]) == ("", "1.0")


def test_a_comparison_averages_over_all_attacked_clouds(run_toys):
    run_toys({"attacks": [HALF]} | published({"half": [60, 7]}))
    assert "| 0.50<br>[0.12, 0.88]<br>pub. 7\\* |" in written("tables.md")


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"hlaf": [1, 2]}, "match 0 cells"),
        ({"rings": [1, 2]}, "match 2 cells"),
        ({"half": [1]}, "one number"),
        ({"half": ["89,4", 2]}, "one number"),
        ({"half": [1, 2], "rings": {"half": [3, 4]}}, "given twice"),
    ],
)
def test_published_figures_that_fit_no_single_cell_are_refused(run_toys, figures, message):
    with pytest.raises(InputError, match=message):
        run_toys({"attacks": [HALF, "lift"]} | published(figures))


def test_names_stay_text(run_toys):
    name = "=1+$\\x$ | <b>[a](b) 50% \\input{f}\n../up"
    run_toys({"name": name, "show": "success_curve", "attacks": [{"name": "lift", "label": name}]})
    assert next(csv.DictReader(written("tables.csv").splitlines()))["attack"].startswith("'=1+")
    assert r"=1+\$\\x\$ \| \<b\>[a]\(b) 50%" in written("tables.md")
    assert r"50\% \textbackslash{}input\{f\}" in written("tables.tex")
    assert sorted(path.suffix for path in Path("out/figures").iterdir()) == [".pdf", ".png"]


def test_the_defense_table_has_one_line_per_attack(run_toys):
    run_toys({"show": "defenses", "attacks": [HALF], "defenses": ["none", "trim"], "adaptive": False})
    assert "| half | 10/10 | 50.0<br>[24, 76] | 100.0<br>[57, 100] |" in written("tables.md")


def test_the_curve_counts_the_clouds_broken_within_each_budget(run_toys):
    sticks = {"name": "sticks", "sticks": 1, "stick_points": 9, "label": "ten"}
    run_toys({"show": "success_curve", "attacks": [HALF, sticks]})
    assert "| half | 10/10 | 50.0<br>[24, 76] | 50.0<br>" in written("tables.md")
    assert "| ten | 10/10 | 0.00<br>[0, 28] | 100.0<br>" in written("tables.md")


def test_overlap_with_critical_points():
    clean = np.stack([np.arange(20.0), np.zeros(20), np.zeros(20)], 1)
    critical, moved = np.arange(20) == 10, clean.copy()
    moved[[0, 10, 12, 13], 1] = 0.1
    expected = [1 / 4, 2 / 4, 1 / 20, 5 / 20]
    assert critical_overlap(clean, moved, critical, "move") == expected
    assert critical_overlap(clean, np.vstack([clean, moved[[0, 10, 12, 13]]]), critical, "add") == expected


def test_the_interval_of_a_mean():
    assert mean_interval(np.array([9.0, 10, 11])) == pytest.approx((10 - 2.4841, 10 + 2.4841), abs=1e-3)


def test_the_worst_case_counts_a_cloud_that_any_attack_breaks(run_toys):
    attacks = [HALF, {"name": "lift", "every": 3}, {"name": "lift", "points": 2}]
    (worst,) = run_toys({"attacks": attacks, "threat": {"points": 1}}).worst_cases()
    assert (worst["successes"], len(worst["rows"])) == (7, 2)  # rings 0, 2, 3, 4, 6, 8 and 9
    assert "| worst case | move, \\<=1 points | 10/10 |" in written("tables.md")
