"""`lyre compare` and `lyre tune` on the CPU."""

import json

import numpy as np
from onnx import helper

from cli_support import DEMO, identity_model, lyre, port, save_array, save_model

LENET = DEMO / "lenet5.onnx"


def compare(*words, status=0):
    return json.loads(lyre("compare", *words, "--json", status=status).stdout)


def test_every_step_and_output_is_compared():
    found = compare(LENET, DEMO / "sample.png", "--backend", "cpu")
    steps = json.loads(lyre("inspect", LENET, "--json").stdout)["steps"]
    assert [row["node"] for row in found["results"][:-1]] == [step["node"] for step in steps]
    assert found["results"][-1]["output"] == "probabilities"
    assert found["first_drift"] is found["first_non_finite"] is None
    assert 0 < max(row["relative_l2"] for row in found["results"]) < 1e-5
    assert "no drift" in lyre("compare", LENET).stdout


def test_ref_equals_itself():
    assert {row["relative_l2"] for row in compare(LENET, "--backend", "ref")["results"]} == {0}


def test_the_first_drift_is_named():
    found = compare(LENET, "--tolerance", "1e-12", status=1)
    assert found["first_drift"] == found["results"][0]
    result = lyre("compare", LENET, "--tolerance", "1e-12", status=1)
    assert f"first drift: node '{found['first_drift']['node']}'" in result.stdout
    assert "error" not in result.stderr


def test_an_overflow_is_named(tmp_path):
    """The sum cancels, but only after it has passed the range of float32."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["sum"], name="overflows"),
        helper.make_node("Softmax", ["sum"], ["y"], name="later"),
    ]
    weights = {"w": np.repeat(np.float32([3e38, -3e38]), 32 * 16).reshape(64, 16)}
    model = save_model(tmp_path, nodes, [port("x", [8, 64])], [port("y", [8, 16])], weights)
    ones = save_array(tmp_path / "x.npy", np.ones((8, 64), "float32"))
    assert compare(model, ones, status=1)["first_non_finite"]["node"] == "overflows"
    text = lyre("compare", model, ones, status=1).stdout
    assert "first NaN or infinity: node 'overflows'" in text
    assert "at [0, 0], where ref has 0" in text


def test_what_ref_has_too_is_no_drift(tmp_path):
    values = save_array(tmp_path / "x.npy", np.float32([np.nan, np.inf, -np.inf, 0]))
    assert compare(identity_model(tmp_path, [4]), values)["first_drift"] is None


def test_scalars_empty_tensors_and_integers(tmp_path):
    for shape, dtype in [([], "float32"), ([0, 3], "float32"), ([2], "int64"), ([2], "bool")]:
        assert compare(identity_model(tmp_path, shape, dtype))["first_drift"] is None


def test_the_cpu_has_nothing_to_tune():
    result = lyre("tune", LENET, "--shape", "4x1x28x28")
    assert "nothing to tune: the cpu backend" in result.stdout
    assert "nodes" not in result.stderr
