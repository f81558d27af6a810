import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import pcrobust
from pcrobust.reports import page as page_module
from pcrobust.results.results import Results
from tests.toys import rings

HOSTILE = "</script><img src=x onerror=\"document.title='run'\">{{ 7*7 }}"
COUNT_RED = """() => {
  const {data} = view_.getContext('2d').getImageData(0, 0, view_.width, view_.height);
  const places = [];
  for (let i = 0; i < data.length; i += 4) if (data[i] > 200 && data[i + 1] < 60) places.push(i / 4);
  const {width, height} = view_;
  return places.map((place) => [place % width / width, Math.floor(place / width) / height]);
}""".replace("view_", "document.getElementById('view')")


@pytest.fixture
def named(run_toys):
    """A run in which every name that a user chooses is hostile."""
    ids = [f"ring{index}" for index in range(4)]
    np.savez(
        "rings.npz",
        points=rings(4).astype(float) + 5e6,
        labels=[0] * 4,
        ids=ids,
        class_names=[HOSTILE, "high"],
    )
    dataset = {"name": "files", "path": "rings.npz", "label": HOSTILE}
    attacks = [{"name": "lift", "label": HOSTILE}, {"name": "lift", "every": 2}]
    return run_toys({"name": HOSTILE, "datasets": [dataset], "attacks": attacks, "threat": {"points": 3}})


def test_the_page_works_offline_in_chromium(named):
    if not (chromium := shutil.which(os.environ.get("PCROBUST_TEST_CHROMIUM", "chromium"))):
        pytest.skip("install Chromium, or name it in PCROBUST_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        page, faults, requests = playwright.chromium.launch(executable_path=chromium).new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("out/report.html").resolve().as_uri())

        assert (page.title(), page.locator("img").count()) == ("pcrobust report", 0)
        assert page.locator("h2").first.text_content() == HOSTILE
        assert page.locator("figure > svg .curve").count() == page.locator(".figures tr").count() - 1 == 3
        assert page.locator(".classes td").all_text_contents()[:4] == [HOSTILE, "4", "4", "0"]

        marked = np.array(page.evaluate(COUNT_RED))
        assert (marked[:, 0] > 0.5).all() and np.ptp(
            marked, axis=0
        ).max() < 0.03  # one point, in the right panel
        page.locator("canvas").hover()
        page.mouse.down()
        page.mouse.move(100, 300)
        page.mouse.up()
        assert np.abs(np.mean(page.evaluate(COUNT_RED), 0) - marked.mean(0)).max() > 0.02
        assert page.locator("#cloud option").count() == 4
        page.select_option("#row", index=1)
        assert page.locator("#cloud option").count() == 2
        assert (faults, len(requests)) == ([], 1)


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
