import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_runs_the_quick_suite_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
    assert sorted(path.name for path in Path("site").iterdir() if "dist-info" not in path.name) == [
        "pcrobust",
        "pcrobust_builtin",
    ]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run(
        [sys.executable, "-m", "pcrobust", "run", "quick", "--limit", "1"], env=environment, check=True
    )
    rows = json.loads(Path("results/quick/results.json").read_text())["rows"]
    assert [(row["threat"]["mode"], row["attacked"]) for row in rows] == [("move", 1), ("add", 1)]
