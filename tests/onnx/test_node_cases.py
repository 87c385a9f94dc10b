"""The standard's own node tests, for the operators that Lyre has."""

import re
import shutil
from pathlib import Path

import onnx

from cli_support import lyre
from graph_support import OPERATORS

CASES = Path(onnx.__file__).parent / "backend/test/data/node"

# The only failures allowed: features of these operators that are refused by name.
REFUSALS = (
    "which is not supported",  # an element type, or a sequence
    "training mode is not supported",
    "its output number 1, 'z', is not supported",  # MaxPool's indices
    "expected a floating-point operand, found uint8",  # MaxPool
)


def is_parameter(model, index):
    """Whether an input is one that exporters store in the model, such as a shape or axes."""
    port = model.graph.input[index]
    if port.type.tensor_type.elem_type == onnx.TensorProto.BOOL:
        return model.graph.node[0].op_type == "Dropout"
    first = model.graph.node[0].op_type
    shaping = port.type.tensor_type.elem_type == onnx.TensorProto.INT64 and not first.startswith(
        ("Gather", "Scatter")
    )
    if first in ("Resize", "Upsample"):
        return index > 0
    sized = any(node.op_type in ("Range", "ConstantOfShape") for node in model.graph.node)
    return (sized and len(port.type.tensor_type.shape.dim) <= 1) or (index > 0 and shaping)


def stage(case, model, folder):
    """Copies a case with its parameters as initializers, since shapes must be known to compile."""
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    kept = 0
    for index, port in enumerate(model.graph.input):
        source = case / f"test_data_set_0/input_{index}.pb"
        if is_parameter(model, index):
            tensor = onnx.load_tensor(source)
            tensor.name = port.name
            model.graph.initializer.append(tensor)
        else:
            shutil.copy(source, data / f"input_{kept}.pb")
            kept += 1
    for output in case.glob("test_data_set_0/output_*.pb"):
        shutil.copy(output, data)
    for opset in model.opset_import:  # Not's cases still say opset 1, and it has never changed
        opset.version = max(opset.version, 7)
    onnx.save(model, folder / "model.onnx")


def test_every_operator_passes_its_cases(tmp_path):
    operators = {}
    for case in sorted(CASES.iterdir()):
        model = onnx.load(case / "model.onnx")
        used = {node.op_type for node in model.graph.node}
        if used <= OPERATORS:
            operators[case.name] = used
            stage(case, model, tmp_path / case.name)

    for backend in ("cpu", "ref"):
        report = lyre("verify", *operators, "--backend", backend, cwd=tmp_path, status=1).stdout
        failures = re.findall(r"^FAIL .*\n(?:  .*\n)+", report, re.MULTILINE)
        assert [text for text in failures if not any(words in text for words in REFUSALS)] == []
        passed = re.findall(r"^PASS (\S+)", report, re.MULTILINE)
        assert len(passed) + len(failures) == len(operators)
        assert set().union(*(operators[name] for name in passed)) == OPERATORS
