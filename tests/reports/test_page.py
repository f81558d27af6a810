import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import torch

import pcrobust
from pcrobust.reports import page as page_module
from pcrobust.reports.charts import points_chart, sweep_chart
from pcrobust.results.results import Results
from tests import toys
from tests.results.test_released import RELEASED
from tests.toys import rings


def test_the_page_stays_small_however_large_the_run(run_toys, monkeypatch):
    budgets = {name: size for name, size in vars(page_module).items() if name.endswith("_BUDGET")}
    assert sum(budgets.values()) < 14e6
    for name, size in budgets.items():
        monkeypatch.setattr(page_module, name, size // 200)
    results = run_toys()
    (row,) = results.rows
    rows = [row | {"id": str(n), "experiment": str(n), "notes": [f"{n}" * 300]} for n in range(200)]
    page = page_module.as_html(Results(results.path, rows, []))
    assert 50_000 < len(page.encode()) < 15e6 / 200 + 10_000 and "left out for size" in page


def text_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<(style|script).*?</\1>|<[^>]+>", " ", page)).split())


def test_the_page_opens_with_the_verdict_and_the_worst_attack(run_toys):
    run_toys({"attacks": [{"name": "lift", "every": 2, "label": "half"}, {"name": "lift", "every": 5}]})
    text = text_of(Path("out/report.html").read_text(encoding="utf-8"))
    assert "Robustness report The worst attack takes the accuracy of ceiling from 100% to 50%. No req" in text
    assert "ceiling rings half move, unbounded 100.0" in text


def test_a_failure_comes_before_anything_that_was_skipped(run_toys):
    gate = {"threat": {"points": 1}, "require": {"robust_accuracy": {"min": 0.5}}}
    run_toys(
        {"name": "absent", "datasets": [{"name": "rings", "installed": False}]} | gate,
        {"name": "crash", "attacks": [{"name": "misbehave", "how": "crash"}]},
        gate,
    )
    text = text_of(Path("out/report.html").read_text(encoding="utf-8"))
    order = [
        "report Failed: the model did not meet 1 of 2 requirements. An error ended 1 of 3 cells.",
        "1 of 3 cells did not run.",
        *("for toy/", "Failed: crash/", "for absent/", "Not run: put the rings"),
    ]
    assert sorted(order, key=text.index) == order


def test_the_command_on_the_page_repeats_the_run(cli):
    suite = {
        "seed": 4,
        "experiments": [{"name": "a", "datasets": "rings", "models": "ceiling", "attacks": "gamble"}],
    }
    suite["experiments"][0]["threat"] = {"radius": 0.4}
    Path("my suite.yaml").write_text(json.dumps(suite))
    model = {"name": "ceiling", "height": 0.65, "label": "it's $(low)"}
    first = pcrobust.run("my suite.yaml", "first", limit=7, seed=9, plugins=[toys.__file__], models=[model])
    page = Path("first/report.html").read_text(encoding="utf-8")
    command = html.unescape(re.search('id="command">(.*?)</pre>', page)[1])
    assert cli(*shlex.split(command)[1:], "--out", "second").exit_code == 0
    (row,), (again,) = first.rows, pcrobust.load_results("second").rows
    assert (again["record_files"], again["hashes"]) == (row["record_files"], row["hashes"])
    facts = (
        "sample of clouds 4",
        "attacks 9",
        f"torch {torch.__version__}"[:10],
        "Device cpu",
        json.dumps(suite),
    )
    assert all(fact in text_of(page) for fact in (*facts, *row["hashes"].values()))


def test_hashes_follow_the_weights_and_the_data(run_toys):
    experiment = {
        "models": ["ceiling", {"name": "ceiling", "height": 0.6}],
        "datasets": ["rings", {"name": "rings", "wrong": 1}],
    }
    results = run_toys(experiment)
    assert [len({row["hashes"][kind] for row in results.rows}) for kind in ("weights", "data")] == [2, 2]
    assert results.origin.objects == ["plugin tests.toys"]


def test_results_of_0_3_0_say_what_they_did_not_record():
    text = text_of(page_module.as_html(pcrobust.load_results(RELEASED / "quick")))
    assert "takes the accuracy of pointnet from 100% to 0%" in text and "Hausdorff (radii)" in text
    assert "stored by pcrobust 0.3.0, which did not record the command, the suite" in text


def test_curves_that_coincide_have_their_marks_apart(run_toys):
    twins = [{"name": "lift", "by": 0.25, "label": name} for name in "abc"]
    results = run_toys({"attacks": twins, "threat": {"points": 5}, "sweep": {"radius": [0.3, 0.4]}})
    for chart in sweep_chart(results.typed_rows), points_chart(results.typed_rows, results):
        places = np.sort([x for curve in chart.curves for x in curve.marks[:, 0]])
        assert len(chart.curves) >= 3 and np.diff(places).min() > 0.015


def test_exports_hold_the_stored_clouds(run_toys, cli):
    np.savez(
        "far.npz",
        points=rings(4).astype(float) + 5e6,
        labels=[0] * 4,
        ids=["ring0", "ring1", "../ring2", "ring4"],
    )
    model = {"name": "module", "factory": "tests.toys:Ceiling", "args": {"height": 5e6 + 0.7}}
    dataset = {"name": "files", "path": "far.npz", "normalise": False}
    attack = {"name": "random_search", "points": 1, "radius": 1}
    results = run_toys({"datasets": [dataset], "models": [model], "attacks": [attack]})
    clouds = results.adversarial(results.rows[0]["id"])
    assert {cli("export", "out", "--format", form).exit_code for form in ("ply", "npz", "png", "pdf")} == {0}
    with np.load(next(Path("out/export").glob("*.npz"))) as stored:
        np.testing.assert_array_equal(
            stored["points"], np.concatenate([clouds[name] for name in stored["id"]])
        )
        assert stored["changed"].sum() == len(stored["id"]) == 4
    plys = {path.stem: path for path in Path("out/export").glob("*/*.ply")}
    assert len(plys) == 4
    np.testing.assert_array_equal(pcrobust.read_cloud(plys["ring1"]), clouds["ring1"])
    assert [path.read_bytes()[:4] for path in Path("out/export").glob("*.png")] == [b"\x89PNG"] * 2
    assert "unknown finished row" in cli("export", "out", "--format", "ply", "--row", "x").output
