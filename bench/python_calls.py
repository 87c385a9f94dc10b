"""Times a call from Python on a model that does next to nothing, beside ONNX Runtime's."""

import statistics
import timeit

import numpy as np
import onnx.parser
import onnxruntime

import lyre

MODEL = """<ir_version: 8, opset_import: ["": 17]>
add (float[1, 8] a, float[1, 8] b) => (float[1, 8] y) { y = Add(a, b) }"""
ROUNDS, CALLS = 31, 1000


def main() -> None:
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    inputs = {name: np.arange(8, dtype=np.float32)[None] for name in "ab"}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    theirs = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    ours = lyre.Session(model, backend="cpu", threads=1)
    np.testing.assert_array_equal(ours.run(inputs)["y"], theirs.run(None, inputs)[0])

    calls = {"Lyre": lambda: ours.run(inputs), "ONNX Runtime": lambda: theirs.run(None, inputs)}
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            times[name].append(timeit.timeit(call, number=CALLS) / CALLS * 1e6)
    for name, rounds in times.items():
        print(f"{name}: median {statistics.median(rounds):.2f} µs a call, least {min(rounds):.2f}")


if __name__ == "__main__":
    main()
