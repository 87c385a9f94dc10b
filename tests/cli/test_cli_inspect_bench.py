"""`lyre inspect` and `lyre bench`."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper

from cli_support import (
    DEMO,
    difference_model,
    failure,
    identity_model,
    lyre,
    port,
    save_array,
    save_model,
)

LENET = DEMO / "lenet5.onnx"


def report(*words):
    return json.loads(lyre(*words, "--json").stdout)


def test_inspect_shows_ports_and_steps(tmp_path):
    result = lyre("inspect", difference_model(tmp_path), "--backend", "ref")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "left float32 [batch]x3 planned as 1x3" in lines
    assert any(" ref " in line and "subtract" in line for line in lines)
    assert "left=1x3" in result.stderr


def test_inspect_gives_the_files_metadata(tmp_path):
    path = identity_model(tmp_path, [2])
    assert report("inspect", path)["metadata"] == []
    entries = {"names": "{0: 'café',\n 1: \"tea\"}", "empty": ""}
    model = onnx.load(path)
    helper.set_model_props(model, entries)
    onnx.save(model, path)
    expected = [{"key": key, "value": value} for key, value in entries.items()]
    assert report("inspect", path)["metadata"] == expected


def test_a_named_dimension_is_given_once(tmp_path):
    found = report("inspect", difference_model(tmp_path), "--shape", "right=4x3")
    port = {"dtype": "float32", "shape": ["batch", 3], "planned_shape": [4, 3]}
    port |= {"sequence": False, "optional": False}
    assert found["inputs"] == [{"name": "left", **port}, {"name": "right", **port}]
    assert found["outputs"] == [{"name": "y", **port}]


@pytest.mark.parametrize("backend", ["cpu", "ref"])
def test_the_plan_is_for_the_backend_asked_for(backend):
    found = report("inspect", LENET, "--backend", backend)
    assert found["backend"] == backend
    assert backend in {step["backend"] for step in found["steps"]}
    assert all(step["backend"] == backend or step["declined"] for step in found["steps"])


def test_a_wrong_shape_is_explained(tmp_path):
    model = difference_model(tmp_path)
    message = lyre("inspect", model, "--shape", "left=2x4", status=1).stderr
    assert "input 'left' expects float32 [batch]x3, found 2x4" in message
    assert "did you mean 'left'?" in failure("bench", model, "--shape", "lef=2x3")
    assert "needs NAME=" in failure("bench", model, "--shape", "2x3", status=2)
    assert "too large" in failure("bench", model, "--shape", f"left={2**62}x3")


def test_an_input_of_unknown_rank_needs_a_shape(tmp_path):
    model = identity_model(tmp_path, None)
    assert "--shape x=" in failure("inspect", model, "--json")
    found = report("inspect", model, "--shape", "2x5")["outputs"][0]
    assert (found["shape"], found["planned_shape"]) == (None, [2, 5])


def test_when_ones_do_not_compile_the_inputs_are_still_shown(tmp_path):
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    weights = {"w": np.ones((4, 2), np.float32)}
    model = save_model(tmp_path, [node], [port("x", [1, "k"])], [port("y", [1, 2])], weights)
    result = lyre("inspect", model, status=1)
    assert "float32 1x[k]" in result.stdout
    assert "give them with --shape" in result.stderr


def test_bench_figures_are_consistent():
    found = report("bench", LENET, "--runs", 7, "--threads", 1, "--shape", "image=2x1x28x28")
    assert (found["runs"], found["threads"]) == (7, 1)
    assert found["inputs"][0]["shape"] == [2, 1, 28, 28]
    assert 0 < found["min_ms"] <= found["median_ms"] <= found["p99_ms"] <= found["max_ms"]
    parts = found["load_ms"] + found["prepare_ms"] + found["first_run_ms"]
    assert found["first_result_ms"] == pytest.approx(parts, abs=1e-4)
    assert "steps" not in found


def test_bench_interpolates_as_numpy_does():
    found = report("bench", LENET, "--runs", 2)
    expected = np.percentile([found["min_ms"], found["max_ms"]], [50, 99])
    assert [found["median_ms"], found["p99_ms"]] == pytest.approx(expected, abs=1e-5)


def test_bench_shapes_made_up_inputs_like_the_files(tmp_path):
    path = save_array(tmp_path / "x.npy", np.ones((5, 3), np.float32))
    text = lyre("bench", difference_model(tmp_path), f"right={path}", "--runs", 1).stdout
    assert text.startswith("left: float32 5x3\nright: float32 5x3\n1 run on ")


def test_profile_times_every_step():
    steps = report("bench", LENET, "--runs", 3, "--profile")["steps"]
    assert [step["op"] for step in steps] == [
        step["op"] for step in report("inspect", LENET)["steps"]
    ]
    assert sum(step["mean_ms"] for step in steps) > 0

    totals = lyre("run", LENET, DEMO / "sample.png", "--profile").stdout.split("Totals")[1]
    rows = [line.split() for line in totals.splitlines()[2:]]
    assert sum(int(row[1]) for row in rows) == len(steps)
    assert sum(float(row[3].rstrip("%")) for row in rows) == pytest.approx(100, abs=1)


def test_a_trace_has_the_profiles_steps_end_to_end(tmp_path):
    path = tmp_path / "trace.json"
    steps = report("bench", LENET, "--runs", 3, "--profile", "--trace", path)["steps"]
    events = json.loads(path.read_text())["traceEvents"]
    end = 0
    for number, (event, step) in enumerate(zip(events, steps, strict=True)):
        assert (event["ph"], event["name"]) == ("X", step["op"])
        assert event["args"] == {"step": number} | step
        assert event["dur"] == pytest.approx(step["mean_ms"] * 1000, abs=0.001)
        assert step["gflop_per_s"] * step["mean_ms"] * 1e6 == pytest.approx(step["flops"])
        assert step["gb_per_s"] * step["mean_ms"] * 1e6 == pytest.approx(step["bytes"])
        assert round(event["ts"] * 1000) == end
        end += round(event["dur"] * 1000)


@pytest.mark.parametrize("command", [["run"], ["bench", "--runs", 1]])
def test_a_trace_needs_no_profile_and_prints_none(tmp_path, command):
    words = [*command, LENET, DEMO / "sample.png", "--trace"]
    assert "Totals" not in lyre(*words, tmp_path / "trace.json").stdout
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["dur"] for event in events) > 0
    assert "absent/trace.json" in lyre(*words, tmp_path / "absent/trace.json", status=1).stderr
