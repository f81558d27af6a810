import pytest

from pcrobust import InputError
from tests import toys

LOW, HIGH = {"name": "ceiling", "label": "low"}, {"name": "ceiling", "height": 0.95, "label": "high"}


def test_one_attack_serves_the_source_every_target_and_every_defense(run_toys):
    middle = {"name": "ceiling", "height": 0.75, "label": "middle"}
    experiment = {"models": [LOW], "transfer_to": [LOW, middle, HIGH], "defenses": ["none", "trim"]}
    rows = run_toys(experiment | {"adaptive": False}).rows
    assert [len(ids) for _, ids in toys.calls] == [10]
    assert [(row["labels"]["model"], row["transfer"], row["success_rate"]) for row in rows[::2]] == [
        ("low", False, 1),
        ("low to middle", True, 1),
        ("low to high", True, 0),
    ]
    assert [row["defense_success"] for row in rows[1::2]] == [1, 1, None]


def test_transfer_success_counts_the_clouds_that_both_models_get_right(run_toys):
    # Two rings reach 0.9: only the high ceiling gets them right, and lifting breaks only those for it.
    row = run_toys(
        {"datasets": [{"name": "rings", "wrong": 2}], "models": [LOW], "transfer_to": [HIGH]}
    ).rows[1]
    assert [row[name] for name in ("clean_accuracy", "attacked", "success_rate", "robust_accuracy")] == [
        1,
        8,
        0,
        0.8,
    ]
    assert (row["model_params"], row["source_model_params"]) == ({"height": 0.95}, {"height": 0.7})


def test_a_transfer_cannot_meet_a_requirement(run_toys):
    gate = {"threat": {"points": 1}, "require": {"robust_accuracy": {"min": 0.5}}}
    (check,) = run_toys({"models": [LOW], "transfer_to": [HIGH]} | gate).requirements
    assert ("/low/" in check["subject"], check["passed"]) == (True, False)


def test_an_attack_with_a_target_cannot_meet_a_requirement(run_toys):
    gate = {"threat": {"points": 1}, "require": {"robust_accuracy": {"min": 0.5}}}
    with pytest.raises(InputError, match="aims for one class"):
        run_toys({"attacks": [{"name": "pgd", "target": 1}]} | gate)


def test_rows_and_their_records_count_alike(run_toys):
    experiment = {"datasets": [{"name": "rings", "wrong": 2}], "models": [LOW], "transfer_to": [HIGH]}
    results = run_toys(experiment | {"defenses": ["none", "trim"]})
    for row in results.rows:
        records = results.records(row["id"])
        assert (row["attacked"], row["successes"]) == (records["attacked"].sum(), records["success"].sum())
    assert [row["attacked"] for row in results.rows if row["transfer"]] == [8, 8]
