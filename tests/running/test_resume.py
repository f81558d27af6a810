import json
from pathlib import Path

import pytest
from filelock import FileLock

import pcrobust
from pcrobust import InputError
from tests import toys

MANY = {"datasets": [{"name": "rings", "count": 80}]}
CRASH = {"name": "misbehave", "how": "crash"}


def attacked_since_last_asked():
    counts = [(name, len(ids)) for name, ids in toys.calls]
    toys.calls.clear()
    return counts


def test_a_second_run_does_no_work_and_a_new_attack_only_its_own(run_toys):
    first = run_toys()
    assert attacked_since_last_asked() == [("lift", 10)]
    assert run_toys().rows == first.rows
    assert attacked_since_last_asked() == []
    run_toys({"name": "renamed", "attacks": [{"name": "misbehave", "how": "idle"}, "lift"]})
    assert attacked_since_last_asked() == [("misbehave", 10)]


def test_an_interrupted_run_loses_only_the_shard_in_flight(run_toys, monkeypatch):
    lift = toys.Lift.run

    def interrupted(*arguments):
        if len(toys.calls) == 2:
            raise KeyboardInterrupt
        return lift(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(toys.Lift, "run", interrupted)
        run_toys(MANY)
    toys.calls.clear()
    assert run_toys(MANY).rows[0]["successes"] == 80
    assert attacked_since_last_asked() == [("lift", 16)]


def test_a_larger_limit_reuses_whole_shards(run_toys):
    run_toys(MANY, limit=64)
    toys.calls.clear()
    run_toys(MANY)
    assert attacked_since_last_asked() == [("lift", 16)]


@pytest.mark.parametrize(
    ("experiment", "seed"),
    [
        ({"attacks": [{"name": "lift", "by": 0.31}]}, 0),
        ({"models": [{"name": "ceiling", "height": 0.71}]}, 0),
        ({"threat": {"points": 5}}, 0),
        ({}, 1),
    ],
)
def test_a_changed_input_runs_again(run_toys, experiment, seed):
    run_toys()
    toys.calls.clear()
    run_toys(experiment, seed=seed)
    assert attacked_since_last_asked() == [("lift", 10)]


def test_new_weights_behind_the_same_parameters_run_again(run_toys, monkeypatch):
    assert run_toys().rows[0]["success_rate"] == 1
    monkeypatch.setattr(toys.CeilingModel, "load", lambda self: toys.Ceiling(0.95))
    assert run_toys().rows[0]["success_rate"] == 0


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:-9] + b"damaged!!"])
def test_damaged_shards_are_made_again(run_toys, damage):
    first = run_toys()
    clouds = first.adversarial(first.rows[0]["id"])
    for file in Path("out/store").rglob("*.h5"):
        file.write_bytes(damage(file.read_bytes()))
    second = run_toys()
    assert second.rows[0]["successes"] == 10
    assert all(
        (cloud == clouds[name]).all() for name, cloud in second.adversarial(second.rows[0]["id"]).items()
    )


@pytest.mark.parametrize(
    "experiment", [{"attacks": [CRASH]}, {"attacks": [{"name": "lift", "by": 0.1}, CRASH]}]
)
def test_a_failing_run_leaves_earlier_results_alone(run_toys, experiment):
    before = run_toys().path.read_bytes()
    failed = run_toys(experiment)
    assert Path("out/results.json").read_bytes() == before
    assert pcrobust.load_results("out/results.incomplete.json").rows == failed.rows
    run_toys()
    assert not failed.path.exists()


def test_replaced_results_are_kept_and_still_open(run_toys):
    first = run_toys()
    run_toys(limit=2)
    (kept,) = Path("out").glob("results.earlier-*.json")
    assert len(pcrobust.load_results(kept).adversarial(first.rows[0]["id"])) == 10


def test_only_keeps_the_rows_of_other_experiments(run_toys):
    experiments = {"name": "a"}, {"name": "b", "attacks": [{"name": "lift", "by": 0.1}]}
    assert len(run_toys(*experiments, only="a").rows) == 1
    run_toys(*experiments, only="b")
    assert [row["experiment"] for row in pcrobust.load_results("out").rows] == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"), [({"format": 2}, "upgrade"), ([1], "not written by pcrobust")]
)
def test_a_foreign_results_file_stops_the_run_before_any_work(run_toys, content, message):
    Path("out").mkdir()
    Path("out/results.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        run_toys()
    assert not toys.calls


def test_two_runs_cannot_share_a_folder(run_toys):
    Path("out").mkdir()
    with FileLock("out/.lock"), pytest.raises(InputError, match="another run"):
        run_toys()
