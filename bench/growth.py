"""Whether loading, planning and memory grow linearly with a graph: `python bench/growth.py`.

Each kind of graph is made at two sizes, ten times apart, and opened by `lyre bench` in a new
process for each round. A figure is the least of the rounds.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

PROGRAM = Path(__file__).parents[1] / os.environ.get("LYRE_BUILD", "build") / "bin/lyre"

# A child's peak includes that of the process that started it, so a small one does.
MEASURE = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("peak", usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)"""


def model_of(
    nodes: list[onnx.NodeProto], outputs: list[str], weights: list[onnx.TensorProto]
) -> onnx.ModelProto:
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [8, 8])
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
    graph = helper.make_graph(nodes, "graph", [x], ports, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def name(index: int) -> str:
    """The result of a node, or for -1, the input."""
    return f"t{index}" if index >= 0 else "x"


def chain(size: int) -> onnx.ModelProto:
    kinds = ["Tanh", "Neg", "Softmax", "Transpose"]
    nodes = [helper.make_node(kinds[i % 4], [name(i - 1)], [name(i)]) for i in range(size)]
    return model_of(nodes, [name(size - 1)], [])


def skips(size: int) -> onnx.ModelProto:
    """Like a U-Net: the results of the first half wait for the second."""
    half = size // 2
    nodes = [helper.make_node("Softmax", [name(i - 1)], [name(i)]) for i in range(half)]
    nodes += [
        helper.make_node("MatMul", [name(i - 1), name(size - 1 - i)], [name(i)])
        for i in range(half, size)
    ]
    return model_of(nodes, [name(size - 1)], [])


def branches(size: int) -> list[onnx.NodeProto]:
    return [helper.make_node("Elu", ["x"], [name(i)], alpha=1.0 + i) for i in range(size)]


def wide(size: int) -> onnx.ModelProto:
    join = helper.make_node("Concat", [name(i) for i in range(size)], ["y"], axis=0)
    return model_of([*branches(size), join], ["y"], [])


def outputs(size: int) -> onnx.ModelProto:
    return model_of(branches(size), [name(i) for i in range(size)], [])


def initializers(size: int) -> onnx.ModelProto:
    rng = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(rng.random((8, 8), "float32") / 4, f"w{i}") for i in range(size)
    ]
    nodes = [
        helper.make_node(["MatMul", "Add"][i % 2], [name(i - 1), f"w{i}"], [name(i)])
        for i in range(size)
    ]
    return model_of(nodes, [name(size - 1)], weights)


def appending(size: int) -> onnx.ModelProto:
    """Here the size is that of the sequence which a loop makes."""
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        graph (float[8,8] x) => (seq(float[8,8]) y) <int64 n = {{{size}}}> {{
            none = SequenceEmpty()
            y = Loop(n, "", none) <body = body (int64 i, bool c, seq(float[8,8]) s)
                => (bool c, seq(float[8,8]) t) {{
                item = Neg(x)
                t = SequenceInsert(s, item) }}> }}""")


KINDS: dict[str, Callable[[int], onnx.ModelProto]] = {
    make.__name__: make for make in (chain, skips, wide, outputs, initializers, appending)
}


def measure(path: Path) -> dict[str, float]:
    command = [
        str(PROGRAM),
        "bench",
        str(path),
        "--backend",
        "cpu",
        "--threads",
        "1",
        "--runs",
        "1",
    ]
    result = subprocess.run(
        [sys.executable, "-S", "-c", MEASURE, *command, "--json", "-v"],
        capture_output=True,
        text=True,
    )
    if result.returncode:
        sys.exit(result.stderr)

    def total(pattern: str) -> float:
        return sum(map(float, re.findall(pattern, result.stderr)))

    return {
        "load ms": total(r"loaded .* in (\S+) ms"),
        "plan ms": total(r"compiled .* in (\S+) ms"),
        "first result ms": json.loads(result.stdout)["first_result_ms"],
        "peak MB": total(r"peak (\d+)") / 1e3,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--nodes", type=int, default=10_000, help="of the smaller graph")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    print("| Graph | Load, ms | Plan, ms | First result, ms | Peak, MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "small.onnx"), Path(folder, "large.onnx")]
        for kind in options.kinds:
            for path, size in zip(paths, (options.nodes, 10 * options.nodes), strict=True):
                onnx.save(KINDS[kind](size), path)
            rounds = [[measure(path) for path in paths] for _ in range(options.rounds)]
            cells = []
            for key in rounds[0][0]:
                small, large = (min(pair[i][key] for pair in rounds) for i in range(2))
                cells.append(f"{small:.0f} → {large:.0f} ({large / max(small, 0.1):.1f}x)")
            print(f"| {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
