"""report.html in Chromium: with a mouse, by keyboard, and on a phone."""

import os
import shutil

import numpy as np
import pytest
import torch
import yaml
from playwright.sync_api import expect, sync_playwright

import pcrobust
from tests import toys

HOSTILE = "</script></pre><img src=x onerror=\"document.title='run'\">{{ 7*7 }}"
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
RED_PLACES = """canvas => {
  const {width, height} = canvas, {data} = canvas.getContext('2d').getImageData(0, 0, width, height);
  const places = [];
  for (let i = 0; i < data.length; i += 4) if (data[i] > 200 && data[i + 1] < 130) places.push(i / 4);
  return places.map((place) => [place % width / width, Math.floor(place / width) / height]);
}"""


class FortyClasses(pcrobust.Model):
    """Knows each ring's class by its size, and errs if a point is high."""

    name = "forty"

    def load(self):
        def scores(ceiling, points):
            own = torch.eye(40)[points.shape[1] // 2 - 16]
            return -own * ceiling(points)[:, 1:]

        return toys.Shell(toys.Ceiling(), scores)


class FortyRings(pcrobust.Dataset):
    name = "forty"

    def load(self, folder):
        clouds = [toys.rings(1, 32 + 2 * n)[0] for n in range(40)]
        names = [HOSTILE, *(f"class number {n}" for n in range(1, 40))]
        return pcrobust.Samples.of(clouds, range(40), [f"ring{n}" for n in range(40)], names)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Every kind of table, and hostile names wherever a user chooses one."""
    folder = tmp_path_factory.mktemp("page")
    attacks = [{"name": "lift", "label": HOSTILE}, {"name": "lift", "every": 2}]
    base = {"datasets": {"name": "rings", "count": 4}, "models": "ceiling", "threat": {"points": 3}}
    many = [{"name": "lift", "every": n} for n in range(1, 13)]
    experiments = [
        base | {"name": HOSTILE, "attacks": attacks},
        base | {"name": "matrix", "show": "matrix", "attacks": attacks, "defenses": ["none", "trim"]},
        base | {"name": "sweep", "attacks": "gamble", "sweep": {"radius": [0.2, 0.4], "seed": [0, 1]}},
        base | {"name": "classes", "datasets": "forty", "models": "forty", "attacks": many},
    ]
    (folder / "suite.yaml").write_text(yaml.safe_dump({"experiments": experiments}))
    assert (
        pcrobust.run(folder / "suite.yaml", folder, plugins=[toys, FortyClasses, FortyRings]).exit_status == 0
    )
    (folder / "other.html").write_text("<title>other</title>")
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which(os.environ.get("PCROBUST_TEST_CHROMIUM", "chromium"))):
        pytest.skip("install Chromium, or name it in PCROBUST_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, report):
    """Afterwards, the page must have had no error and have asked for nothing."""
    pages, faults = [], []

    def open_page(**options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
        page.goto(report.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def picture(page):
    return page.locator("canvas").evaluate("canvas => canvas.toDataURL()")


def red(page):
    return np.array(page.locator("canvas").evaluate(RED_PLACES))


def test_names_stay_text_and_every_column_is_explained(opened):
    page = opened()
    assert (page.title(), page.locator("img").count()) == ("pcrobust report", 0)
    assert page.locator("#experiment-0 h2").text_content() == HOSTILE
    assert page.locator("#experiment-0 figure > svg .curve").count() == 3
    assert page.locator("#experiment-2 figure > svg .interval").count() == 2
    meanings = page.locator(".figures thead th").evaluate_all(
        "all => all.map((th) => th.querySelector('button').popoverTargetElement.lastChild.textContent)"
    )
    assert len(meanings) > 40 and min(map(len, meanings)) > 30
    assert {"oblivious", "adaptive", "worst case"} <= set(
        page.locator("#experiment-1 .terms button").all_text_contents()
    )
    lines = page.locator("#experiment-3 .classes tbody tr")
    assert lines.count() == 40
    # Every attack breaks ring 0, so its class is the weakest.
    assert lines.first.locator("*").all_text_contents() == [HOSTILE, "1", "100", *["0"] * 13]
    assert lines.last.locator("td").all_text_contents() == ["1", "100", "0", "0", *["100"] * 11]


def test_with_a_mouse(opened):
    page = opened()
    page.get_by_role("button", name="success %").first.click()
    expect(page.locator(":popover-open")).to_contain_text("attacked clouds that the attack broke")
    page.locator("canvas").click()
    expect(page.locator(":popover-open")).to_have_count(0)

    first, marked = picture(page), red(page)
    assert (marked[:, 0] > 0.5).all() and np.ptp(marked, axis=0).max() < 0.04  # one point, in the right panel
    page.mouse.down()
    page.mouse.move(100, 300)
    page.mouse.up()
    assert np.abs(red(page).mean(0) - marked.mean(0)).max() > 0.02
    page.click("#reset")
    assert picture(page) == first

    page.locator("canvas").hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_function("() => view.zoom > 1.1")
    zoomed, top = picture(page), page.evaluate("scrollY")
    page.mouse.wheel(0, -100)
    page.wait_for_function("top => scrollY < top", arg=top)
    assert picture(page) == zoomed != first


def test_back_shows_the_cloud_that_is_selected(opened, report):
    page = opened()
    first = picture(page)
    page.select_option("#row", index=1)
    page.select_option("#cloud", index=1)
    chosen = page.input_value("#row"), page.input_value("#cloud"), picture(page)
    page.goto(report.with_name("other.html").as_uri())
    page.go_back()
    assert (page.input_value("#row"), page.input_value("#cloud"), picture(page)) == chosen
    assert page.locator("#cloud option").count() == 2 and chosen[2] != first


def test_by_keyboard(opened):
    page = opened()

    def tab_to(selector):
        for _ in range(200):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"Tab does not reach {selector}")

    tab_to("#overview th button")
    page.keyboard.press("Enter")
    expect(page.locator(":popover-open")).to_contain_text("The classifier under test")
    page.keyboard.press("Escape")
    expect(page.locator(":popover-open")).to_have_count(0)
    tab_to("a[href='#viewer']")
    page.keyboard.press("Enter")
    tab_to("#cloud")
    first = picture(page)
    page.keyboard.press("ArrowDown")
    tab_to("canvas")
    seen = [first, picture(page)]
    for key in "ArrowLeft", "ArrowUp", "+":
        page.keyboard.press(key)
        seen.append(picture(page))
    page.keyboard.press("0")
    assert len(set(seen)) == 5 and picture(page) == seen[1]


def test_on_a_phone(opened):
    page = opened(**PHONE)
    page.locator("details").evaluate_all("all => all.forEach((each) => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator(".cards td").evaluate_all(
        "all => all.every((td) => td.getBoundingClientRect().right <= 390)"
    )
    # A grid scrolls both ways, and keeps the names of its lines and columns in sight.
    grid = page.locator("#experiment-3 .tall")
    grid.evaluate("grid => grid.scrollTo(9999, 9999)")
    box, name, header = (
        each.bounding_box() for each in (grid, grid.locator("tbody th").last, grid.locator("thead th").last)
    )
    assert grid.evaluate("grid => Math.min(grid.scrollLeft, grid.scrollTop)") > 100
    assert (name["x"], header["y"]) == pytest.approx((box["x"], box["y"]), abs=1)
    page.get_by_role("button", name="oblivious", exact=True).first.tap()
    expect(page.locator(":popover-open")).to_be_in_viewport(ratio=1)

    page.locator("canvas").evaluate("canvas => canvas.scrollIntoView({block: 'center'})")
    assert (red(page)[:, 1] > 0.5).all()  # the panels are stacked
    session, top = page.context.new_cdp_session(page), page.evaluate("scrollY")

    def touch(*steps):
        for number, fingers in enumerate([*steps, []]):
            kind = "touchEnd" if not fingers else "touchMove" if number else "touchStart"
            points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(fingers)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch(*([(195 - gap, 420), (195 + gap, 420)] for gap in range(40, 81, 10)))
    page.wait_for_function("() => Math.abs(view.zoom - 2) < 0.01")
    assert page.evaluate("[scrollY, visualViewport.scale]") == [top, 1]
    touch(*([(195, y)] for y in range(300, 500, 40)))
    page.wait_for_function("top => scrollY < top", arg=top)
    assert page.evaluate("view.zoom") == pytest.approx(2, abs=0.01)
