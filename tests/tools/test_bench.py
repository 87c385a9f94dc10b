"""The benchmark harness: what it accepts as agreement, its statistics, and its failures."""

import ctypes
import json
import os
import shlex
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lyre_adapter
import run
from case_folder import write_data_sets
from report import BASELINE, CONTROL, judge, summarize
from worker import Worker
from workload import BenchError, find_mismatch, load_workload

ROOT = Path(__file__).resolve().parents[2]
L2 = {"relative_l2": 1e-4}
ELEMENTWISE = {"rtol": 1e-4, "atol": 0}


@pytest.fixture
def lenet(tmp_path):
    shutil.copyfile(ROOT / "tools/demo/lenet5.onnx", tmp_path / "model.onnx")
    image = np.random.default_rng(0).random((2, 1, 28, 28), np.float32)
    write_data_sets(tmp_path, [{"image": image}])
    return tmp_path


@pytest.mark.parametrize("tolerance", [L2, ELEMENTWISE])
@pytest.mark.parametrize(
    ("found", "agrees"),
    [
        ({"y": np.float32([3, 4.0001])}, True),
        ({"y": np.float32([3, 4.01])}, False),
        ({"y": np.float32([3, np.nan])}, False),
        ({"y": np.float32([[3, 4]])}, False),
        ({"y": np.float64([3, 4])}, False),
        ({"z": np.float32([3, 4])}, False),
    ],
)
def test_agreement(found, agrees, tolerance):
    assert (find_mismatch(found, {"y": np.float32([3, 4])}, tolerance) is None) == agrees


def test_outputs_of_all_zeros_can_agree_and_disagree():
    zeros = {"y": np.zeros(3)}
    assert find_mismatch(zeros, zeros, L2) is None
    assert find_mismatch({"y": np.ones(3)}, zeros, L2)


def test_an_engine_with_wrong_outputs_is_named():
    workers = {
        "lyre": SimpleNamespace(outputs=lambda: {"y": np.zeros(3)}),
        BASELINE: SimpleNamespace(outputs=lambda: {"y": np.ones(3)}),
    }
    with pytest.raises(BenchError, match=r"lyre disagrees .* on toy: output y"):
        run.check_outputs(workers, SimpleNamespace(name="toy", tolerance=L2))


def test_three_engines_go_in_every_order():
    assert len({tuple(order) for order in islice(run.orders(["a", "b", "c"]), 6)}) == 6


def test_a_slow_spell_cancels_out_of_the_ratio():
    baseline = [[10, 10], [30], [10, 10]]
    turns = {"lyre": [[8, 8, 8], [24], [8, 8, 8]], BASELINE: baseline, CONTROL: baseline}
    lyre, _, control = summarize("toy", 1, turns)
    assert (lyre.runs, lyre.min_ms, lyre.median_ms, lyre.p99_ms) == (7, 8, 8, 24)
    assert lyre.ratio_quartiles == pytest.approx((0.8, 0.8))
    assert (lyre.verdict, control.verdict) == ("faster", None)


@pytest.mark.parametrize(
    ("ratio", "verdict"), [(0.9, "faster"), (0.92, "tie"), (1.09, "tie"), (1.11, "slower")]
)
def test_a_margin_inside_the_controls_spread_is_a_tie(ratio, verdict):
    assert judge(ratio, [0.99, 1.02, 1.1]) == verdict


def test_missing_files_are_named(lenet):
    with pytest.raises(BenchError, match="make models"):
        load_workload(lenet / "absent")
    (lenet / "test_data_set_0/input_0.pb").unlink()
    with pytest.raises(BenchError, match=r"input_0\.pb is missing"):
        load_workload(lenet)


def test_a_dead_engine_is_an_error_and_not_a_hang(lenet):
    worker = Worker(BASELINE, load_workload(lenet), threads=1)
    worker.process.kill()
    with pytest.raises(BenchError, match="its process died"):
        worker.take_turn(0)
    worker.close()


@pytest.mark.parametrize("engines", [[], ["lyre"]])
def test_whole_run(lenet, engines):
    if engines and not lyre_adapter.LIBRARY.exists():
        pytest.skip("liblyre.so is not built")
    options = ["--threads", "2", "--seconds", "0.05", "--json", "--engines", *engines]
    report = json.loads(subprocess.check_output([sys.executable, run.__file__, lenet, *options]))
    assert [row["engine"] for row in report["results"]] == [*engines, BASELINE, CONTROL]
    assert list(report["versions"]) == [*engines, BASELINE]


def test_ctypes_structures_match_the_header():
    whole = {
        "lyre_error": lyre_adapter.Error,
        "lyre_tensor": lyre_adapter.Tensor,
    }
    growing = {
        "lyre_session_options": lyre_adapter.SessionOptions,
        "lyre_session_info": lyre_adapter.SessionInfo,
        "lyre_port": lyre_adapter.Port,
    }
    facts = [f"sizeof({name}) == {ctypes.sizeof(mirror)}" for name, mirror in whole.items()]
    for name, mirror in (whole | growing).items():
        for field, kind in mirror._fields_:
            facts.append(f"offsetof({name}, {field}) == {getattr(mirror, field).offset}")
            facts.append(f"sizeof((({name} *)0)->{field}) == {ctypes.sizeof(kind)}")
    lines = ["#include <lyre/lyre.h>", *(f'_Static_assert({fact}, "{fact}");' for fact in facts)]
    compiler = shlex.split(os.environ.get("CC", "cc"))
    command = [*compiler, "-fsyntax-only", "-I", ROOT / "include", "-x", "c", "-"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
