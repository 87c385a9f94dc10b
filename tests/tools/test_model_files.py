"""The folders that tools/models writes, and the files that tools/demo ships."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from case_folder import staged, write_data_sets

DEMO = Path(__file__).resolve().parents[2] / "tools" / "demo"


def test_a_folder_appears_only_when_whole(tmp_path):
    with staged(tmp_path / "toy") as stage:
        (stage / "model.onnx").touch()
        assert not (tmp_path / "toy").exists()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "toy", tmp_path / "toy/model.onnx"]


def test_an_interrupted_export_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "toy") as stage:
        (stage / "model.onnx").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_data_sets_are_in_onnx_layout_with_names(tmp_path):
    shutil.copyfile(DEMO / "lenet5.onnx", tmp_path / "model.onnx")
    write_data_sets(tmp_path, [{"image": np.zeros((n, 1, 28, 28), np.float32)} for n in (1, 3)])
    given = onnx.load_tensor(tmp_path / "test_data_set_0/input_0.pb")
    expected = onnx.load_tensor(tmp_path / "test_data_set_1/output_0.pb")
    assert (given.name, given.dims) == ("image", [1, 1, 28, 28])
    assert (expected.name, expected.dims) == ("probabilities", [3, 10])
    assert json.loads((tmp_path / "data.json").read_text()) == {"relative_l2": 1e-4}


def test_the_demo_model_knows_its_sample():
    image = np.asarray(Image.open(DEMO / "sample.png"), np.float32)[None, None] / 255
    session = onnxruntime.InferenceSession(DEMO / "lenet5.onnx")
    (probabilities,) = session.run(None, {"image": image})
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    assert (DEMO / "labels.txt").read_text().splitlines()[probabilities.argmax()] == "ankle boot"


def test_the_demo_model_is_small_and_has_no_stack_traces():
    content = (DEMO / "lenet5.onnx").read_bytes()
    assert len(content) < 300_000
    assert b"pkg.torch" not in content
    assert b'.py"' not in content
