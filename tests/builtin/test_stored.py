from pathlib import Path

import numpy as np
import pytest

import pcrobust
from pcrobust import InputError
from pcrobust_builtin.attacks.stored.likeness import unlikeness
from pcrobust_builtin.datasets.shapes import Shapes
from tests import toys

IDS = [f"ring{n}" for n in range(10)]
STORED = {"attacks": [{"name": "stored", "path": "theirs.npz"}]}


def lifted():
    clouds = toys.rings(10)
    clouds[::2, 0, 1] += 0.3
    return clouds


def save(points=None, **arrays):
    points = lifted() if points is None else points
    np.savez("theirs.npz", **{"points": points, "labels": [0] * len(points)} | arrays)


@pytest.mark.parametrize(
    ("attack", "threat"),
    [
        ({"name": "lift", "every": 2}, {"points": 1}),
        ({"name": "random_search"}, {"mode": "add", "points": 2, "radius": 0.5}),
        ({"name": "rotation"}, {"mode": "rotate", "angle": 60}),
    ],
)
def test_exported_clouds_give_the_same_records(run_toys, cli, attack, threat):
    # Far from the unit frame and in float64, where a detour through either would show.
    np.savez("far.npz", points=3 * toys.rings(10).astype(float) + [1e3, 0, 0], labels=[0] * 10, ids=IDS)
    model = {"name": "ceiling", "height": 2.1}
    shared = {"datasets": [{"name": "files", "path": "far.npz", "normalise": False}], "models": [model]}
    shared |= {"threat": threat, "defenses": ["none", {"name": "trim", "height": 2}], "adaptive": False}
    shared |= {"transfer_to": [model | {"height": 2.3}]}
    first = run_toys(shared | {"attacks": [attack]})
    assert cli("export", "out", "--format", "npz", "--row", first.rows[0]["id"]).exit_code == 0
    (export,) = Path("out/export").glob("*.npz")
    second = run_toys(shared | {"attacks": [{"name": "stored", "path": str(export)}]})
    exported = first.records(first.rows[0]["id"])["success"]
    assert exported.sum() >= 5 and len(first.rows) == 4
    for ours, theirs in zip(first.rows, second.rows, strict=True):
        before, after = first.records(ours["id"]), second.records(theirs["id"])
        assert before.keys() == after.keys() | {"queries"} and "queries" not in after
        for column in after:
            np.testing.assert_array_equal(after[column][exported], before[column][exported])


def test_clouds_are_paired_by_id_or_by_position(run_toys):
    def broken(experiment=STORED):
        results = run_toys(experiment, limit=9)
        records = results.records(results.rows[0]["id"])
        assert records["points"].max() == 1
        return set(records["id"][records["success"]]) == set(records["id"]) & set(IDS[::2])

    save()
    assert broken()
    save(lifted()[::-1], ids=IDS[::-1])
    assert broken()
    Path("theirs/flat").mkdir(parents=True)
    for name, cloud in zip(IDS, lifted(), strict=True):
        np.savetxt(f"theirs/flat/{name}.xyz", cloud)
    assert broken({"attacks": [{"name": "stored", "path": "theirs"}]})


def test_a_changed_file_is_read_again(run_toys):
    rates = []
    for clouds in lifted(), toys.rings(10):
        save(clouds)
        rates.append(run_toys(STORED).rows[0]["success_rate"])
    assert rates == [0.5, 0]


def test_clouds_that_are_missing_or_beyond_the_threat_are_noted(run_toys):
    save(lifted()[:7], ids=IDS[:7])
    (row,) = run_toys(STORED | {"threat": {"radius": 0.1}}).rows
    assert row["successes"] == 0 and "stored for 3 clouds" in row["notes"][0]
    assert row["notes"][1].startswith("4 stored clouds go beyond the threat")


def test_stored_clouds_cannot_show_robustness(run_toys):
    save()
    assert [row["adaptive"] for row in run_toys(STORED | {"defenses": ["trim"]}).rows] == [False]
    gate = {"threat": {"points": 1}, "require": {"robust_accuracy": {"min": 0.6}}}
    with pytest.raises(InputError, match="stored clouds cannot show robustness"):
        run_toys(STORED | gate)
    idle = {"name": "misbehave", "how": "idle"}
    assert run_toys(gate | {"attacks": [*STORED["attacks"], idle]}).exit_status == 1


def test_it_works_through_evaluate():
    save()
    result = pcrobust.evaluate(toys.Ceiling(), toys.rings(10), [0] * 10, STORED["attacks"][0])
    assert result.success.tolist() == [True, False] * 5
    np.testing.assert_array_equal(result.adversarial, lifted())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"ids": [*IDS[:9], "rong9"]}, "1 of the 10 ids .* 'rong9'; the dataset's look like 'ring0'"),
        ({"ids": list(range(10))}, "10 of the 10 ids"),
        ({"ids": IDS[:1] * 10}, "10 clouds have the id 'ring0'"),
        ({"points": lifted()[:8]}, "by position, but it has 8 and the dataset has 10"),
        ({"labels": [0] * 9 + [1]}, "labels are not in the dataset's order"),
        ({"points": lifted()[:, :30]}, "has 30 points and its clean form has 32.*`mode: drop`"),
        ({"points": lifted()[:, ::-1]}, "out of order"),
        ({"points": 2 * lifted()}, r"another frame.* [12][.\d]* times as large"),
        ({"points": lifted() + [0, 0, 0.5]}, "another frame.* centres 0.5 apart"),
        ({"points": lifted()[..., [0, 2, 1]]}, r"axes fit once they are stored as \(-?x, -?z, -?y\)"),
        ({"points": np.roll(lifted(), 3, 0)}, "another order"),
        ({"points": lifted().transpose(0, 2, 1)}, r"not \(clouds, points, 3\)"),
        ({"points": lifted() * np.nan}, "NaN"),
    ],
)
def test_wrong_ids_counts_and_frames_are_refused_by_name(run_toys, arrays, message):
    save(**arrays)
    with pytest.raises(InputError, match=message):
        run_toys(STORED)


def test_a_shift_can_be_accepted(run_toys):
    save(toys.rings(10) + [0, 0.3, 0])
    assert run_toys({"attacks": [STORED["attacks"][0] | {"check_frame": False}]}).rows[0]["successes"] == 10


def test_strong_attacks_do_not_look_like_another_frame():
    clean, random = Shapes(per_class=1, points=256).load(None).points, np.random.default_rng(0)
    for size in 0.003, 0.03, 0.1:
        noisy = [cloud + size * np.sign(random.normal(size=cloud.shape)) for cloud in clean]
        assert unlikeness(noisy, clean) is None
    assert unlikeness([np.vstack([3 * random.random((100, 3)), cloud]) for cloud in clean], clean) is None
    assert "axes" in unlikeness(
        [cloud[:, [0, 2, 1]] + random.normal(0, 0.005, (256, 3)) for cloud in clean], clean
    )
