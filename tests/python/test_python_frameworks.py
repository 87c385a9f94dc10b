"""Tensors of other frameworks, each in a process of its own."""

from pathlib import Path

import pytest
from python_support import (
    DIFFERENCE,
    MODELS_PYTHON,
    TREE,
    import_package,
    model_of,
    needs_torch,
    run_python,
)

import_package()

HERE = Path(__file__).parent
SIMULATOR = TREE.parent / "gpusim"


def save(path, graph):
    path.write_bytes(model_of(graph))
    return path


@pytest.mark.skipif(not (SIMULATOR / "kernels.so").exists(), reason="the simulator is not built")
@pytest.mark.parametrize("backend", ["cuda", "cudnn"])
def test_cuda_tensors_on_the_simulator(tmp_path, backend):
    model = save(tmp_path / "model.onnx", DIFFERENCE)
    settings = {"LYRE_CUDA_PATH": SIMULATOR, "GPUSIM_DEVICES": 2, "CUDA_VISIBLE_DEVICES": "0,1"}
    assert run_python(HERE / "on_simulator.py", backend, model, **settings) == "passed\n"


@pytest.mark.slow
@needs_torch
def test_pytorch_on_the_host(tmp_path):
    models = [save(tmp_path / t, DIFFERENCE.replace("float", t)) for t in ("float", "bfloat16")]
    assert run_python(HERE / "with_torch.py", *models, python=MODELS_PYTHON) == "passed\n"
