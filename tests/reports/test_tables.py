"""Matrices, units and legends."""

import re
from pathlib import Path

LOW, HIGH = {"name": "ceiling", "label": "low"}, {"name": "ceiling", "height": 0.95, "label": "high"}
ATTACKS = [{"name": "lift", "every": n, "label": f"1 in {n}"} for n in (2, 5)]
MATRIX = {"show": "matrix", "attacks": ATTACKS, "threat": {"points": 1}}


def markdown():
    return Path("out/tables.md").read_text(encoding="utf-8")


def grid():
    """Without the intervals."""
    lines = [line for line in markdown().splitlines() if line.startswith("| ") and "---" not in line]
    return [re.sub(r"<br>\[.*?\]", "", line)[2:-2].split(" | ") for line in lines]


def test_attacks_by_models(run_toys):
    run_toys(MATRIX | {"models": [LOW, HIGH]})
    assert grid() == [
        ["attack", "low", "high"],
        ["no attack", "100.0", "100.0"],
        ["1 in 2", "50.0", "100.0"],
        ["1 in 5", "80.0", "100.0"],
        ["worst case", "40.0", "100.0"],
    ]
    assert r"attack & low & high \\" in Path("out/tables.tex").read_text(encoding="utf-8")


def test_attacks_by_defenses(run_toys):
    run_toys(MATRIX | {"defenses": ["none", "trim"], "figure": "success_rate"})
    assert grid() == [
        ["attack", "none", "trim, oblivious", "trim, adaptive"],
        ["1 in 2", "50.0", "0.00", "0.00"],
        ["1 in 5", "20.0", "0.00", "0.00"],
        ["worst case", "60.0", "-", "0.00"],
    ]


def test_sources_by_targets(run_toys):
    models = [LOW | {"label": "a to b"}, HIGH]
    run_toys(MATRIX | {"attacks": ATTACKS[:1], "models": models, "transfer_to": models})
    assert grid() == [
        ["source", "attack", "a to b", "high"],
        ["a to b", "1 in 2", "50.0", "0.00"],
        ["high", "1 in 2", "50.0", "0.00"],
    ]


def test_a_cell_that_did_not_run_says_so_in_a_matrix(run_toys):
    datasets = ["rings", {"name": "rings", "installed": False, "label": "absent"}]
    run_toys(MATRIX | {"attacks": ATTACKS[:1], "datasets": datasets})
    assert grid()[1:] == [["no attack", "100.0", "-"], ["1 in 2", "50.0", "not run"]]


def test_distances_are_in_the_unit_of_the_radius_unless_beside_a_paper(run_toys):
    experiment = {
        "attacks": [{"name": "lift", "by": 0.25}],
        "threat": {"radius": 0.3, "bound": "displacement"},
    }
    run_toys(experiment)
    figures = dict(zip(*grid(), strict=True))
    assert (figures["Hausdorff (radii)"], figures["displacement (radii)"]) == ("0.250", "0.250")
    run_toys(
        experiment | {"published": {"source": "X", "columns": ["hausdorff_sq"], "figures": {"rings": 0.05}}}
    )
    assert dict(zip(*grid(), strict=True))["Hausdorff² (1e-2 radii²)"] == "6.25<br>pub. 5\\*"


def test_a_table_of_clean_accuracy_has_no_legend_on_attacks(run_toys):
    run_toys({"attacks": []})
    assert grid()[0][-1] == "class mean %"
    assert not re.search("Success|Robust|Distances", markdown())
