import ast
import json
import re
from pathlib import Path

import jsonschema
import pytest
import torch

import pcrobust
from pcrobust.plugins.recipe import Recipe
from pcrobust.plugins.registry import Registry
from pcrobust.suites.choices import choose_model
from pcrobust.suites.reader import parse_yaml
from pcrobust.suites.suite import load_suite
from pcrobust.training.job import TrainingJob
from pcrobust_builtin.datasets.shapes import Shapes
from tests import kit_page, toys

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


def test_the_scheme_example_trains():
    chosen = choose_model(
        {"name": "pointnet", "scheme": "mirrored"}, Registry([names_defined_by("plugins.md")["Mirrored"]])
    )
    data, recipe = Shapes(per_class=1, points=16), Recipe(epochs=2, points=16)
    card = TrainingJob(chosen, data, recipe, None, 0, Path(), torch.device("cpu")).run()
    assert (card["scheme"], card["updates"]) == ({"name": "mirrored"}, 2)


def test_the_suite_example_is_valid():
    Path("suite.yaml").write_text(blocks("suites.md", "yaml")[0])
    assert len(load_suite(Path("suite.yaml"), Registry()).experiments[0].attacks) == 2


def test_the_recipe_table_has_the_defaults():
    page = (DOCS / "training.md").read_text(encoding="utf-8")
    assert all(f"| `{name}` | {str(value).lower()} |" in page for name, value in Recipe())


@pytest.mark.parametrize(
    ("file", "command"), [("reference.md", "list --markdown"), ("suite.schema.json", "schema")]
)
def test_generated_files_are_up_to_date(cli, file, command):
    assert (DOCS / file).read_text(encoding="utf-8") == cli(*command.split()).stdout


def test_the_schema_accepts_every_suite_here_and_refuses_slips():
    validator = jsonschema.Draft202012Validator(json.loads((DOCS / "suite.schema.json").read_text()))
    texts = [path.read_text(encoding="utf-8") for path in (DOCS.parent / "suites").iterdir()]
    for text in [*texts, blocks("suites.md", "yaml")[0], *blocks("tutorials/gate.md", "yaml")]:
        validator.validate(parse_yaml(text, "suite"))
    base = {
        "name": "a",
        "datasets": "shapes",
        "models": ["pointnet"],
        "attacks": [{"name": "pgd", "points": 3}],
    }
    slips = [
        {"attacks": ["minimul"]},
        {"attacks": [{"name": "pgd", "step": 1}]},
        {"datasets": ["files"]},
        {"x": 1},
    ]
    assert [validator.is_valid({"experiments": [base | slip]}) for slip in [{}, *slips]] == [True] + [
        False
    ] * 4


def test_links_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]:
        for file, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                    page,
                    anchor,
                )


def test_the_kit_page_is_up_to_date():
    assert (DOCS / "kit.md").read_text(encoding="utf-8") == kit_page.page()


def test_built_in_plugins_import_only_documented_names():
    public, manual = (
        kit_page.public_names(),
        (DOCS / "plugins.md").read_text() + (DOCS / "python.md").read_text(),
    )
    public["pcrobust"] += tuple(name for name in pcrobust.__all__ if re.search(rf"\b{name}\b", manual))
    imports = [
        (node.module, alias.name)
        for path in (DOCS.parent / "plugins").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "pcrobust"
        for alias in node.names
    ]
    assert imports and not {(module, name) for module, name in imports if name not in public.get(module, ())}


def test_the_metric_example_runs():
    metric = names_defined_by("plugins.md")["TotalShift"]()
    result = pcrobust.evaluate(toys.Ceiling(), toys.rings(2), [0, 0], toys.Lift(), metrics=[metric])
    assert result.summary["metrics"]["total_shift"] == pytest.approx(0.3)
