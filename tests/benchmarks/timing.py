"""Clocks for the benchmark."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import torch
import yaml
from tabulate import tabulate

import pcrobust

SIZES = (256, 1024, 10_240)
# Runs a command, and prints its peak memory. A child of the benchmark itself would inherit the benchmark's.
MEASURING = """import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""


class Command(NamedTuple):
    seconds: float
    megabytes: float


def timed(work, *arguments, **options):
    """The seconds that it took, and its result."""
    started = time.perf_counter()
    result = work(*arguments, **options)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started, result


def command(*arguments):
    line = [sys.executable, "-c", MEASURING, sys.executable, "-m", "pcrobust", *map(str, arguments)]
    seconds, done = timed(subprocess.run, line, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"pcrobust {arguments} gave status {done.returncode}: {done.stderr}")
    return Command(seconds, int(done.stdout) / (2**20 if sys.platform == "darwin" else 2**10))


def run_suite(options, *experiments):
    """Through the command line, into a new folder. Returns the command's cost and its rows."""
    folder = Path(options.scratch, os.urandom(4).hex())
    folder.mkdir()
    named = [{"name": str(number)} | experiment for number, experiment in enumerate(experiments)]
    (folder / "suite.yaml").write_text(yaml.safe_dump({"experiments": named}))
    where = "--out", folder, "--device", options.device, "--data-root", options.data_root
    return command("run", folder / "suite.yaml", *where), pcrobust.load_results(folder).rows


def show(title, headers, rows):
    print(f"\n{title}\n\n{tabulate(rows, headers, 'github', floatfmt='.4g')}", flush=True)
