from pathlib import Path

import numpy as np
import pytest

import pcrobust
from pcrobust import InputError, Threat
from pcrobust.plugins.registry import Registry
from pcrobust.suites.reader import parse_yaml
from pcrobust.suites.suite import find_suite, load_suite
from tests import toys

SUITE = """\
seed: 3
experiments:
  - name: one
    datasets: [shapes]
    models: [{name: pointnet, weights: w.pth}]
    attacks: [{name: minimal, learning_rate: 1e-2, mode: add, radius: 0.2}]
    threat: {points: 10, radius: 0.1}
"""


def load(text, encoding="utf-8"):
    Path("folder").mkdir(exist_ok=True)
    Path("folder/suite.yaml").write_bytes(text.encode(encoding))
    return load_suite(Path("folder/suite.yaml"), Registry())


def test_a_suite_resolves_to_plugins_threats_and_paths():
    (experiment,) = load(SUITE).experiments
    assert experiment.attacks[0].plugin.learning_rate == 0.01
    assert experiment.attacks[0].threat == Threat(mode="add", points=10, radius=0.2)
    assert experiment.models[0].judge.plugin.weights == Path("folder/w.pth")
    assert [defense.label for defense in experiment.defenses] == ["none"]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SUITE.replace("\n", "\r\n"),
        f"---\n{SUITE}\n\n# the end",
        SUITE.replace("[shapes]", "shapes"),
        SUITE.replace("points: 10", "points: 010"),
        SUITE.replace("points: 10", "points: '10'"),
    ],
)
def test_a_suite_as_people_save_it_reads_the_same(text):
    assert load(text) == load(SUITE)


def test_scalars_are_read_as_people_mean_them():
    assert parse_yaml("[1e-2, 1E3, .5, 010, 1_000, 2024-01-01, 1:30]", "") == [
        *(0.01, 1000, 0.5, 10, 1000),
        *("2024-01-01", "1:30"),
    ]
    assert parse_yaml("{a: &a {x: 1, y: 2}, b: {<<: *a, y: 3}}", "")["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "name: minimal",
            "name: minimla",
            "experiment one: unknown attack 'minimla'. Did you mean 'minimal'",
        ),
        ("learning_rate", "learningrate", "unknown parameter 'learningrate'. Did you mean 'learning_rate'"),
        ("mode: add", "mdoe: add", "Did you mean 'mode'"),
        ("attacks", "attack", "Did you mean 'attacks'"),
        ("mode: add", "mode: drop", "has no drop mode"),
        ("1e-2", "-1", "learning_rate: input should be greater than 0"),
        ("1e-2", "nan", "finite"),
        ("1e-2", "0,01", "unknown parameter 1"),
        ("points: 10", "points: yes", "points cannot be true or false"),
        ("seed: 3", "seed: 3\nseed: 4", "line 2: the key 'seed' is given twice"),
        ("    datasets", "\tdatasets", "line 4"),
        ("seed: 3", "seed:\xa03", "line 1 has a no-break space"),
        ("    datasets: [shapes]\n", "", r"experiments\[0\].datasets is required"),
        ("[shapes]", "[]", "at least 1 item"),
        ("[shapes]", "[shapes, shapes]", "shapes is listed 2 times"),
        ("[shapes]", "[{limit: 3}]", "each dataset is a name or"),
        ("seed: 3", "seed: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
        ("seed: 3", "seed: &a [*a]", "more than 100,000 values"),
        pytest.param("seed: 3", "seed: " + "[" * 5000, "recursion", id="deep"),
        pytest.param("seed: 3", "#" * 300_000, "250,000 characters", id="long"),
        ("    threat", "    require: {clean_accuracy: {min: 80}}\n    threat", "is a fraction"),
        pytest.param(SUITE, "", "expected a mapping", id="empty"),
    ],
)
def test_a_slip_gets_a_message_that_names_it(old, new, message):
    with pytest.raises(InputError, match=message):
        load(SUITE.replace(old, new))


def test_another_encoding_is_named():
    with pytest.raises(InputError, match="save it as UTF-8"):
        load(SUITE, "utf-16")


@pytest.mark.parametrize(("name", "attacks"), [("quick", 2), ("paper", 99)])
def test_shipped_suites_are_valid(name, attacks):
    assert sum(len(e.attacks) for e in load_suite(find_suite(name), Registry()).experiments) == attacks


def test_the_standard_suite_runs_on_any_model_and_is_pinned(cli):
    np.savez("rings.npz", points=toys.rings(2, top=0.65), labels=[0, 0])
    model, data = "{name: module, factory: 'tests.toys:Ceiling'}", "{name: files, path: rings.npz}"
    assert cli("run", "standard", "--model", model, "--dataset", data).exit_code == 0
    rows, frontier = (
        pcrobust.load_results("results/standard").rows,
        {"target": None, "effort": 1, "steps": 48, "searches": 3},
    )
    assert [
        (row["threat"]["label"], row["attack"], row["params"], row["robust_accuracy"]) for row in rows
    ] == [
        ("move, <=10 points, hausdorff <=0.1", "frontier", frontier, 0),
        (
            "move, <=10 points, hausdorff <=0.1",
            "random_search",
            {"target": None, "queries": 500, "patience": 0},
            0,
        ),
        ("add, <=10 points, hausdorff <=0.1", "frontier", frontier, 0),
        ("drop, <=50 points, hausdorff <=0.1", "frontier", frontier, 1),
    ]


def test_what_named_version_2_of_frontier_gets_the_upgrade_step(cli, run_toys):
    assert "use v2-move, and make baselines again" in cli("run", "standard", "--only", "v1-move").output
    with pytest.raises(InputError, match="version 3, not 2; change or remove `version`"):
        run_toys({"attacks": [{"name": "frontier", "version": 2}]})
