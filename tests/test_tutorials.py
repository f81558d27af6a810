"""Saves each tutorial's files and runs its commands, as a reader would."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest

from pcrobust_builtin.datasets.shapes import Shapes

TUTORIALS = Path(__file__).parents[1] / "docs" / "tutorials"


@pytest.fixture
def follow(cli):
    def run(name):
        page, printed = (TUTORIALS / name).read_text(encoding="utf-8"), []
        for file, language, code in re.findall(
            r"(?:this as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", page, re.DOTALL
        ):
            assert file or language == "sh"
            if file:
                Path(file).write_text(code)
            for line in [] if file else code.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                if program == "python":
                    subprocess.run([sys.executable, *arguments], check=True)
                else:
                    result, status = cli(*arguments), int(line.endswith("# exits with 1"))
                    assert (program, result.exit_code) == ("pcrobust", status), result.output
                    printed.append(result.stdout)
        assert printed
        return printed

    return run


def rows(folder):
    return json.loads(Path(folder, "results.json").read_text())["rows"]


def test_the_gate_passes_and_then_fails_on_a_weaker_model(follow, cli):
    follow("gate.md")
    assert len(Path("test_robustness.py").read_text().splitlines()) <= 10
    assert Path("latest/summary.md").read_text().startswith("# Robustness. Passed")
    # The weights stay; only the code changes, so that stale results would pass.
    weaker = (
        "self.head(self.points(x).relu().amax(2)) + torch.tensor([0, 1e3]) * (x[:, :1].amax(2) - 0.76).relu()"
    )
    Path("net.py").write_text(
        Path("net.py").read_text().replace("self.head(self.points(x).relu().amax(2))", weaker)
    )
    assert cli("run", "gate.yaml", "--out", "latest").exit_code == 1
    assert rows("latest")[0]["clean_accuracy"] == rows("baseline")[0]["clean_accuracy"]


def test_a_new_attack_runs_in_a_suite(follow):
    follow("plugin.md")
    assert len(Path("spikes.py").read_text().splitlines()) <= 25
    assert [row["mean_points_all"] for row in rows("results/spikes")] == [50, 50]


def test_the_paper_tutorial(follow):
    shapes = Shapes(per_class=1).load(None).select([0])
    Path("data/modelnet40").mkdir()
    with h5py.File("data/modelnet40/ply_data_test0.h5", "w") as file:
        file["data"], file["label"] = np.stack(shapes.points), [0]
    follow("paper.md")
    assert {path.suffix for path in Path("results/paper/export").rglob("[!.]*.*")} == {".pdf", ".ply"}


def test_one_suite_gives_a_small_papers_results(follow):
    follow("study.md")
    found, tables = rows("results/study"), Path("results/study/tables.md").read_text(encoding="utf-8")
    assert Counter(row["experiment"] for row in found) == {"main": 4, "transfer": 4, "radius": 18}
    assert len({file for row in found for file in row["cloud_files"]}) == 4 + 18 - 2
    for header in "attack | PointNet | DGCNN", "source | attack | PointNet | DGCNN", "0.05 | 0.1 | 0.2":
        assert header in tables
    assert Path("results/study/figures/radius.pdf").read_bytes().startswith(b"%PDF")
    if shutil.which("pdflatex"):
        log = subprocess.run(
            ["pdflatex", "-halt-on-error", "paper"], capture_output=True, text=True, check=True
        )
        assert "Overfull" not in log.stdout


def test_scans_are_trained_on_and_attacked(follow):
    random = np.random.default_rng(0)
    for name, sides in ("pole", (1, 1, 9)), ("fence", (9, 1, 3)):
        Path("scans", name).mkdir(parents=True)
        for index in range(4):
            np.savetxt(f"scans/{name}/{index}.xyz", 5e6 + random.random((40 + index, 3)) * sides, "%.2f")
    follow("scans.md")
    assert [(row["clouds"], row["clean_accuracy"]) for row in rows("results/scans")] == [(2, 1)]
    assert "By class" in Path("results/scans/report.html").read_text(encoding="utf-8")


def test_a_checkpoint_gets_to_a_verdict_in_every_convention(follow):
    entry = follow("your-model.md")[0].splitlines()[-1]
    assert f"    {entry}\n" in (TUTORIALS / "your-model.md").read_text(encoding="utf-8")
    assert all(row["robust_accuracy"] is not None for row in rows("results/standard"))
    assert [row["clean_accuracy"] for row in rows("results/conventions")] == [1] * 5
