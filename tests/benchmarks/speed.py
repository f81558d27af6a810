"""The speed benchmark: python -m tests.benchmarks.speed [SECTION ...] --data-root DIR"""

import argparse
import os
import tempfile

import torch

from pcrobust.data.locations import choose_data_root
from pcrobust.support.allocator import keep_freed_memory
from pcrobust.support.devices import describe_device
from tests.benchmarks.baseline import minimal, steps
from tests.benchmarks.edits import edits
from tests.benchmarks.modules import modules
from tests.benchmarks.sweeps import plugins, readers, scaling, training
from tests.benchmarks.timing import SIZES

SECTIONS = {
    section.__name__: section
    for section in (steps, modules, edits, minimal, scaling, plugins, readers, training)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"Default: {', '.join(SECTIONS)}.")
    parser.add_argument("--data-root", type=choose_data_root, default="")
    parser.add_argument("--dataset", default="modelnet40")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--clouds", type=int, default=64, help="For the section `minimal`.")
    parser.add_argument("--points", type=int, nargs="+", default=SIZES)
    parser.add_argument(
        "--pointmlp", help="For `modules`: a trained elite PointMLP. Default: random weights."
    )
    options = parser.parse_args()
    sections = [SECTIONS[name] for name in options.sections or SECTIONS]
    device = describe_device(torch.device(options.device))
    keep_freed_memory()  # as the command line does; it speeds up the baseline too
    print(f"{device}; {torch.get_num_threads()} threads; torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as options.scratch:
        os.environ["PCROBUST_CACHE"] = options.scratch  # so that files are parsed afresh
        for section in sections:
            section(options)


if __name__ == "__main__":
    main()
