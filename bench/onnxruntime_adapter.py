"""ONNX Runtime's CPU provider at its best: all optimizations, static shapes, bound buffers."""

import sys

import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from workload import Tensors, Workload


def with_static_inputs(workload: Workload) -> bytes:
    """The model with its inputs' shapes fixed. The session's overrides reach only named axes."""
    model = onnx.load(workload.model, load_external_data=False)
    for port in model.graph.input:
        if port.name in workload.inputs:
            dimensions = port.type.tensor_type.shape.dim
            del dimensions[:]
            for size in workload.inputs[port.name].shape:
                dimensions.add(dim_value=size)
    return bytes(model.SerializeToString())


def session_options(workload: Workload, threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors only
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(workload.model.parent)
    )
    return options


def open_session(workload: Workload, threads: int) -> onnxruntime.InferenceSession:
    settings = session_options(workload, threads), ["CPUExecutionProvider"]
    try:
        return onnxruntime.InferenceSession(with_static_inputs(workload), *settings)
    except Fail:
        # With fixed shapes, it can reject the branch of an If that those shapes never take.
        session = onnxruntime.InferenceSession(workload.model, *settings)
        print(f"onnxruntime loads {workload.name} only with its shapes left free", file=sys.stderr)
        return session


class Adapter:
    def __init__(self, workload: Workload, threads: int) -> None:
        self.version: str = onnxruntime.__version__
        self.session = open_session(workload, threads)
        self.inputs = workload.inputs  # the binding borrows these buffers
        self.output_names = [port.name for port in self.session.get_outputs()]
        self.binding = self.session.io_binding()
        for name, array in self.inputs.items():
            self.binding.bind_cpu_input(name, array)
        for name in self.output_names:
            self.binding.bind_output(name)

    def run(self) -> None:
        self.session.run_with_iobinding(self.binding)

    def outputs(self) -> Tensors:
        arrays = [array.copy() for array in self.binding.copy_outputs_to_cpu()]
        return dict(zip(self.output_names, arrays, strict=True))
