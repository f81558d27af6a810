#!/usr/bin/env bash
# The GPU tests and benchmarks, cut off at 10 minutes. Arguments go to the benchmark, such as --data-root DIR.
set -uo pipefail
cd "$(dirname "$0")/.."

python -c 'import torch; print(torch.cuda.get_device_name())' || exit 2
timeout 240 python -m pytest -q tests/test_cuda.py
tests=$?
timeout 350 python -m tests.benchmarks.speed minimal steps --device cuda --clouds 2468 "$@" && exit "$tests"
