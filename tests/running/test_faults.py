"""Real signals, a real limit on writing and real Ray workers."""

import errno
import multiprocessing
import os
import random
import signal
import socket
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import pcrobust
from pcrobust import EvaluationError, InputError
from pcrobust.errors import StorageError
from tests import toys
from tests.running import faulty

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
TASKS = 12  # two attacks on six shards
NET = "from tests.toys import Ceiling\n\nclass Net(Ceiling):\n    pass\n"  # which no worker can import


def write_suite(*more_attacks, count=192, **changes):
    attacks = [{"name": "shake", "log": "log", "size": size, "label": size} | changes for size in (0.1, 0.2)]
    Path("net.py").write_text(NET)
    model = {"name": "module", "factory": "net.py:Net"}
    experiment = {"name": "a", "datasets": {"name": "rings", "count": count}, "models": model}
    experiment |= {"attacks": [*attacks, *more_attacks], "defenses": ["none", "trim"], "adaptive": False}
    for attack in experiment["attacks"]:
        if "log" in attack:
            attack["log"] = str(Path(attack["log"]).resolve())
    Path("suite.yaml").write_text(yaml.safe_dump({"experiments": [experiment]}))


def calls_since_last_asked():
    calls = Path("log").read_text().splitlines() if Path("log").exists() else []
    Path("log").unlink(missing_ok=True)
    return calls


def assert_same(results, expected):
    assert [row["id"] for row in results.rows] == [row["id"] for row in expected.rows]
    for row in expected.rows:
        np.testing.assert_equal(results.records(row["id"]), expected.records(row["id"]))
        np.testing.assert_equal(results.adversarial(row["id"]), expected.adversarial(row["id"]))


@pytest.fixture
def unbroken():
    write_suite()
    results = faulty.run("unbroken")
    assert len(calls_since_last_asked()) == TASKS and 0 < results.rows[0]["success_rate"] < 1
    return results


def child(out, folder, most_bytes):
    import resource

    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    try:
        faulty.run(out)
    except KeyboardInterrupt:
        sys.exit(130)
    except pcrobust.PcrobustError as error:
        sys.exit(28 if isinstance(error, StorageError) else error.exit_status)


def started(out, most_bytes=2**30):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pcrobust.api", "pcrobust_builtin", "pytest"])
    process = context.Process(target=child, args=(out, Path.cwd(), most_bytes))
    process.start()
    return process


def status(process):
    process.join(120)
    return process.exitcode


def wait_for(path):
    deadline = time.monotonic() + 120
    while not Path(path).exists():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_twenty_kills_lose_only_the_shards_in_flight(unbroken):
    dice, kills, folders = random.Random(0), 0, (f"out{n}" for n in range(1000))
    while kills < 20:
        out, before, longest = next(folders), kills, 0.1
        while True:
            Path(out, ".lock").unlink(missing_ok=True)
            process = started(out)
            wait_for(f"{out}/.lock")
            process.join(dice.uniform(0, longest))
            process.kill()
            if status(process) == 0:
                break
            assert process.exitcode == -signal.SIGKILL
            kills, longest = kills + 1, 1.3 * longest  # so that kills also land in the reports at the end
        assert TASKS <= len(calls_since_last_asked()) <= TASKS + kills - before
        assert_same(pcrobust.load_results(out), unbroken)
        assert not list(Path(out).rglob("*.part"))


def test_ctrl_c_and_a_second_run_on_the_folder_do_no_harm(unbroken):
    first = started("out")
    wait_for("log")
    os.kill(first.pid, signal.SIGSTOP)
    assert status(started("out")) == 2
    for sent in signal.SIGINT, signal.SIGCONT:
        os.kill(first.pid, sent)
    assert status(first) == 130
    assert_same(faulty.run("out"), unbroken)
    assert len(calls_since_last_asked()) <= TASKS + 1


def test_a_file_that_cannot_be_written_stops_the_run_at_once(unbroken):
    assert status(started("out", most_bytes=12_000)) == 28  # a shard's clouds are larger
    assert len(calls_since_last_asked()) == 1 and not list(Path("out").rglob("*.part"))
    assert_same(faulty.run("out"), unbroken)


@pytest.mark.parametrize("room", [7, 20, 30, 33, 35])
def test_a_disk_that_fills_at_any_file_loses_at_most_one_shard(unbroken, room, monkeypatch):
    left = iter(range(room))

    def fsync(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        faulty.run("out")
    assert_same(faulty.run("out"), unbroken)
    assert len(calls_since_last_asked()) <= TASKS + 1


def test_running_out_of_memory_halves_the_batch():
    def evaluate(room):
        def limited(model, points):
            if len(points) > room and points.requires_grad:
                raise torch.OutOfMemoryError
            return model(points)

        attack = {"name": "pgd", "budget": 0.3, "steps": 3}
        return pcrobust.evaluate(toys.Shell(toys.Ceiling(), limited), toys.rings(20), [0] * 20, attack)

    tight, roomy = evaluate(6), evaluate(100)
    np.testing.assert_equal(tight.adversarial, roomy.adversarial)
    assert tight.success.all() and tight.summary["runtimes"][0]["batch_points"] == 5 * 32
    with pytest.raises(EvaluationError, match="one cloud of 32 points does not fit"):
        evaluate(0)


@pytest.fixture
def own_ray(monkeypatch):
    """Its token stays out of the user's home."""
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    return pytest.importorskip("ray")


def test_ray_survives_killed_workers_and_gives_the_same_clouds(own_ray, monkeypatch):
    write_suite(count=80)
    expected, nodes, shutdown = faulty.run("unbroken"), [], own_ray.shutdown
    calls_since_last_asked()
    monkeypatch.setattr(own_ray, "shutdown", lambda: (nodes.extend(own_ray.nodes()), shutdown()))
    hopeless = {"name": "shake", "log": "other", "dies": 100, "label": "hopeless"}
    write_suite(hopeless, {"name": "misbehave", "how": "crash"}, count=80, dies=1)
    results = faulty.run("out", ray="local")
    reasons = [row["reason"] for row in results.rows[2:4]]
    assert "Ray task failed" in reasons[0] and "ZeroDivisionError" in reasons[1]
    assert_same(pcrobust.Results(results.path, results.rows[:2] + results.rows[4:6], []), expected)
    calls = calls_since_last_asked()
    assert len(calls) <= 6 + 1 and not any(call.endswith(f" {os.getpid()}") for call in calls)
    assert [node["NodeManagerAddress"] for node in nodes] == ["127.0.0.1"]
    assert not own_ray.is_initialized()


def test_a_bad_ray_address_is_named_at_once(own_ray):
    write_suite()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in f"127.0.0.1:{deaf.getsockname()[1]}", "127.0.0.1:port":
            with pytest.raises(InputError, match=f"cannot use Ray at {address}"):
                faulty.run("out", ray=address)


WORKERS_ONLY = """
import os
from tests.toys import Ceiling

DRIVER = os.getpid()

class Net(Ceiling):
    def forward(self, points):
        assert os.getpid() != DRIVER, "as on a driver without the GPU that this code names"
        return super().forward(points)
"""


def test_with_ray_only_workers_run_the_model_and_uv_uploads_nothing(own_ray, monkeypatch):
    def init(*arguments, **options):
        uploads.append(own_ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV)
        start(*arguments, **options)

    uploads, start = [], own_ray.init
    monkeypatch.setattr(own_ray, "init", init)
    write_suite(count=4)
    Path("net.py").write_text(WORKERS_ONLY)
    assert (faulty.run("out", ray="local").exit_status, uploads) == (0, [False])


@pytest.mark.parametrize(("can_start", "device"), [(None, "cpu"), ({"CPU": 8}, "cpu"), ({"GPU": 4}, "cuda")])
def test_gpus_that_an_autoscaler_can_start_count(own_ray, monkeypatch, can_start, device):
    from pcrobust.running.cluster import Cluster

    monkeypatch.setattr(own_ray, "cluster_resources", lambda: {"CPU": 2})
    monkeypatch.setattr(
        own_ray._private.state.state, "get_max_resources_from_cluster_config", lambda: can_start
    )
    assert Cluster(None, False).device.type == device
