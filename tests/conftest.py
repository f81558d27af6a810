import os
from pathlib import Path

import pytest
import torch
import yaml
from click.testing import CliRunner
from hypothesis import settings

import pcrobust
from pcrobust.cli.main import main
from pcrobust.data.downloads import Archive
from pcrobust_builtin.datasets import modelnet40
from tests import toys

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

if "PYTEST_XDIST_WORKER" in os.environ:  # threads that compete for a core are many times slower
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

REAL_DATA = os.environ.get("PCROBUST_TEST_DATA") and Path(os.environ["PCROBUST_TEST_DATA"]).resolve()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's data, writes into the checkout or reaches a real mirror."""
    (tmp_path / "data").mkdir()
    monkeypatch.setenv("PCROBUST_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("PCROBUST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(modelnet40, "ARCHIVE", Archive(["http://127.0.0.1:1/archive.zip"], {}))
    monkeypatch.chdir(tmp_path)
    toys.calls.clear()
    torch.manual_seed(0)


@pytest.fixture
def real_data():
    if not REAL_DATA:
        pytest.skip("set PCROBUST_TEST_DATA to a folder that holds modelnet40/")
    return REAL_DATA


@pytest.fixture(scope="session")
def pointnet():
    return pcrobust.load_model("pointnet")


@pytest.fixture
def run_toys(tmp_path):
    """Runs experiments of toy plugins into one output folder."""

    def run(*experiments, seed=0, plugins=(), **options):
        base = {"name": "toy", "datasets": ["rings"], "models": ["ceiling"], "attacks": ["lift"]}
        suite = {"seed": seed, "experiments": [base | experiment for experiment in experiments or [{}]]}
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
        return pcrobust.run(tmp_path / "suite.yaml", tmp_path / "out", plugins=[toys, *plugins], **options)

    return run


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))
