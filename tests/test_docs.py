import re
from pathlib import Path

import pcrobust
from pcrobust.plugins.registry import Registry
from pcrobust.suites.suite import load_suite
from pcrobust.training.recipe import Recipe
from tests import toys

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def names_defined_by(page):
    names = {"__name__": "docs"}
    exec("\n".join(blocks(page, "python")), names)
    return names


def test_the_python_example_breaks_its_clouds():
    assert names_defined_by("python.md")["result"].success.all()


def test_the_plugin_examples_run():
    names = names_defined_by("plugins.md")
    attack, defense = names["Jitter"](sigma=0.2), names["Crop"]()
    bare, defended = (
        pcrobust.evaluate(toys.Ceiling(), toys.rings(40), [0] * 40, attack, guard).summary["success_rate"]
        for guard in (None, defense)
    )
    assert defended < bare


def test_the_suite_example_is_valid():
    Path("suite.yaml").write_text(blocks("suites.md", "yaml")[0])
    assert len(load_suite(Path("suite.yaml"), Registry()).experiments[0].attacks) == 2


def test_the_recipe_table_has_the_defaults():
    page = (DOCS / "training.md").read_text(encoding="utf-8")
    assert all(f"| `{name}` | {str(value).lower()} |" in page for name, value in Recipe())
