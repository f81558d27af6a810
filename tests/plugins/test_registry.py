import importlib.util
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import pcrobust
from pcrobust import InputError
from pcrobust.plugins.registry import Registry
from tests import toys

ROOT = Path(__file__).parents[2]


def package(hook, *classes):
    return SimpleNamespace(__name__="their_package", **{hook: pcrobust.hookimpl(lambda: classes)})


def import_file(path, monkeypatch):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, path.stem, module)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (package("pcrobust_atacks"), "unknown hook 'pcrobust_atacks'"),
        (package("pcrobust_attacks", toys.Trim), "not a subclass of pcrobust.Attack"),
        (package("pcrobust_attacks", pcrobust.Attack), "has no name"),
        (package("pcrobust_attacks", Registry().classes(pcrobust.Attack)["minimal"]), "taken by pcrobust"),
    ],
)
def test_a_broken_package_is_named(module, message):
    with pytest.raises(InputError, match=f"their_package.*{message}"):
        Registry([module])


def test_registries_share_nothing():
    assert "lift" in Registry([toys]).classes(pcrobust.Attack)
    assert "lift" not in Registry().classes(pcrobust.Attack)


def test_the_core_never_imports_a_plugin():
    sources = list((ROOT / "pcrobust").rglob("*.py"))
    assert sources
    assert not [path for path in sources if re.search("pcrobust_(builtin|example)", path.read_text())]


def test_the_example_attack_works(monkeypatch):
    example = import_file(ROOT / "plugins/example/pcrobust_example.py", monkeypatch)
    attack = Registry([example]).configure(pcrobust.Attack, "nudge")
    result = pcrobust.evaluate(toys.Ceiling(), toys.rings(3), [0] * 3, attack, threat={"radius": 0.21})
    assert (result.summary["success_rate"], result.summary["mean_points"]) == (1, 1)


def test_a_plugin_can_supply_the_fallback_search():
    class Package:
        @pcrobust.hookimpl
        def pcrobust_fallback(self, queries):
            return toys.Lift(by=queries)

    assert Registry().fallback(7, None).queries == 7
    assert Registry([Package()]).fallback(7, None) == toys.Lift(by=7)
