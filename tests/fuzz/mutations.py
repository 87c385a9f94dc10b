"""Damages real models at random, and has `lyre` load, plan and run each within 2 GB and 10 seconds.

The same folder, seed and number give the same mutation. One that crashes or hangs is kept.
"""

import argparse
import collections
import concurrent.futures
import functools
import io
import json
import math
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

BUILD = Path(os.environ.get("LYRE_BUILD", Path(__file__).parents[2] / "build"))
# The seconds are the processor's, so a busy machine makes no difference.
CAPS = ["prlimit", f"--as={2 * 10**9}", "--cpu=10:11", "--core=0"]
SECONDS_ASLEEP = 600
LARGEST_INPUT = 1 << 22  # elements
NUMPY_TYPES = {np.dtype(code).name for code in "?bBhHiIlLefd"}
OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas()})


def number(rng, old):
    """Mostly near the old one, since a model must still fit together to get far."""
    if rng.random() < 0.6:
        new = rng.choice([old - 1, old + 1, 2 * old, -old, rng.randint(-2, 9)])
    else:
        new = rng.choice([1, 1, -1]) * 2 ** rng.choice([7, 10, 16, 20, 31, 32, 40, 62, 63])
    return max(-(2**63), min(new - (new > 64 and rng.random() < 0.5), 2**63 - 1))


def change_list(rng, items, make):
    """Replaces, drops, adds or moves one item."""
    place = rng.randrange(len(items)) if items else None
    action = "add" if place is None else rng.choice(["replace"] * 4 + ["drop", "add", "move"])
    if action == "replace":
        items[place] = make(items[place])
    elif action == "add":
        items.append(make(None))
    elif action == "drop":
        del items[place]
    else:
        items.insert(rng.randrange(len(items)), items.pop(place))


def change_numbers(rng, items):
    change_list(rng, items, lambda old: number(rng, old or 1))


# ---- Bytes ----------------------------------------------------------------------------------


@functools.lru_cache(maxsize=64)
def landmarks(content):
    """Where names are. Most of a model is weights, in which a wrong byte changes little."""
    return [match.start() for match in re.finditer(rb"[\w/.:]{6,}", content)] or [0]


def damage_bytes(rng, content):
    damaged = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        near_name = max(0, rng.choice(landmarks(content)) + rng.randint(-16, 32))
        at = near_name if rng.random() < 0.8 else rng.randrange(len(content))
        size = rng.choice([1, 4, 64])
        action = rng.choice(["flip"] * 6 + ["overwrite"] * 3 + ["drop", "repeat", "truncate"])
        if action == "flip":
            damaged[at : at + 1] = bytes(b ^ 1 << rng.randrange(8) for b in damaged[at : at + 1])
        elif action == "overwrite":
            damaged[at : at + size] = rng.choice([rng.randbytes(size), b"\xff" * size, bytes(size)])
        elif action == "repeat":
            damaged[at:at] = damaged[at : at + size]
        else:
            del damaged[at : at + size if action == "drop" else None]
    return bytes(damaged)


# ---- ONNX -----------------------------------------------------------------------------------


def change_tensor(rng, tensor):
    action = rng.choice(["values", "values", "shape", "type"])
    if action == "type":
        tensor.data_type = rng.randint(0, 26)
    elif action == "shape":
        change_numbers(rng, tensor.dims)
    else:
        try:
            array = numpy_helper.to_array(tensor).copy()
        except (ValueError, TypeError, KeyError, MemoryError):  # it has been changed already
            return
        if array.size and array.dtype.kind in "if":
            at = rng.randrange(array.size)
            odd = rng.choice([0, -1, 1e-4, 1e4, np.inf, np.nan])
            new = odd if array.dtype.kind == "f" else number(rng, int(array.flat[at]))
            array.flat[at] = np.array(new).astype(array.dtype)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def change_attribute(rng, model, graph):
    node = rng.choice([node for node in graph.node if node.attribute])
    attribute = rng.choice(node.attribute)
    if rng.random() < 0.1:
        node.attribute.remove(attribute)
    elif attribute.type == attribute.TENSOR:
        change_tensor(rng, attribute.t)
    elif attribute.type == attribute.INTS:
        change_numbers(rng, attribute.ints)
    elif attribute.type == attribute.INT:
        attribute.i = number(rng, attribute.i)
    elif attribute.type == attribute.FLOAT:
        attribute.f = rng.choice([0, -1, 1e30, np.inf, np.nan])
    else:
        attribute.s = rng.choice([b"", b"SAME_LOWER", b"reflect", b"edge", b"cubic", b"reverse"])


def change_constant(rng, model, graph):
    """The small ones are shapes, axes and scales."""
    small = [tensor for tensor in graph.initializer if len(tensor.dims) < 2]
    change_tensor(rng, rng.choice(small if small and rng.random() < 0.6 else graph.initializer))


def change_operator(rng, model, graph):
    rng.choice(graph.node).op_type = rng.choice(
        [rng.choice(OPERATORS), rng.choice(graph.node).op_type]
    )


def rewire(rng, model, graph):
    place = rng.randrange(len(graph.node))
    others = graph.node[max(0, place - 8) : place + 2]
    names = [name for node in others for name in [*node.input, *node.output]]
    node = graph.node[place]
    change_list(
        rng, node.input if rng.random() < 0.85 else node.output, lambda _: rng.choice(names)
    )


def drop_or_repeat_node(rng, model, graph):
    node = rng.choice(graph.node)
    if rng.random() < 0.7:
        node.op_type = "Identity"
        del node.input[1:], node.attribute[:]
    else:
        (graph.node.remove if rng.random() < 0.5 else graph.node.append)(node)


def change_input(rng, model, graph):
    weights = {tensor.name for tensor in model.graph.initializer}
    tensor = rng.choice(
        [port for port in model.graph.input if port.name not in weights]
    ).type.tensor_type
    if rng.random() < 0.2:
        tensor.elem_type = rng.randint(0, 26)
    else:
        length = rng.choice(tensor.shape.dim)
        length.dim_value = number(rng, length.dim_value)


def change_opset(rng, model, graph):
    rng.choice(model.opset_import).version = rng.randint(0, 26)


ONNX_CHANGES = {
    change_attribute: 8,
    change_constant: 4,
    change_operator: 2,
    rewire: 3,
    drop_or_repeat_node: 1,
    change_input: 2,
    change_opset: 1,
}


def choose_graph(rng, graph):
    inner = [
        a.g
        for node in graph.node
        if node.op_type in ("If", "Loop", "Scan")
        for a in node.attribute
        if a.HasField("g")
    ]
    descends = inner and rng.random() < max(0.3, 1 - len(graph.node) / 50)
    return choose_graph(rng, rng.choice(inner)) if descends else graph


def change_onnx(rng, content):
    """Also says whether the model's own inputs may still suit it."""
    model = onnx.load_from_string(content)
    made = []
    wanted = rng.choice([1, 1, 1, 2, 3])
    while len(made) < wanted:
        (change,) = rng.choices(list(ONNX_CHANGES), list(ONNX_CHANGES.values()))
        try:
            change(rng, model, choose_graph(rng, model.graph))
            made.append(change)
        except IndexError:  # the graph has nothing of that kind to choose from
            continue
    return model.SerializeToString(), change_input not in made


# ---- NNP ------------------------------------------------------------------------------------


def change_text(rng, text):
    lines = text.split(b"\n")
    for _ in range(rng.choice([1, 1, 2, 3])):
        at = rng.choice([i for i, line in enumerate(lines) if b": " in line])
        key, value = lines[at].split(b": ", 1)
        if rng.random() < 0.15:
            lines[at : at + 1] = [lines[at]] * rng.choice([0, 2])
        elif re.fullmatch(rb"-?\d+\s*", value):
            lines[at] = b"%s: %d" % (key, number(rng, int(value)))
        else:
            lines[at] = rng.choice([line for line in lines if line.startswith(key + b":")])
    return b"\n".join(lines)


def change_nnp(rng, content):
    """Changes a member, and packs the archive again so that its checksums hold."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    texts = [name for name in members if name.endswith((".nntxt", ".prototxt"))]
    if texts and rng.random() < 0.75:
        name, change = rng.choice(texts), change_text
    else:
        name, change = rng.choice([name for name in members if members[name]]), damage_bytes
    members[name] = change(rng, members[name])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member)
    return packed.getvalue(), False


# ---- Running --------------------------------------------------------------------------------


def lyre(*words):
    """Gives the outcome, and what was printed."""
    command = [*CAPS, BUILD / "bin/lyre", *words, "--backend", "cpu", "--threads", "1"]
    try:
        result = subprocess.run(command, capture_output=True, timeout=SECONDS_ASLEEP)
    except subprocess.TimeoutExpired:
        return "hung", b""
    if result.returncode == -signal.SIGXCPU:
        return "hung", b""
    if result.returncode == 1 and b"error: " in result.stderr:
        return "refused", b""
    return "crashed" if result.returncode else "ran", result.stdout


def run_on_ones(path):
    """With inputs of the shapes that the model declares, unless no caller would have those."""
    outcome, description = lyre("inspect", path, "--json")
    if outcome != "ran":
        return outcome
    ports = json.loads(description)["inputs"]
    if any(math.prod(port["planned_shape"]) > LARGEST_INPUT for port in ports):
        return "only planned"
    inputs = [path.with_name(f"input_{index}.npy") for index in range(len(ports))]
    for file, port in zip(inputs, ports, strict=True):
        dtype = port["dtype"] if port["dtype"] in NUMPY_TYPES else "float32"
        np.save(file, np.ones(port["planned_shape"], dtype))
    return lyre("run", path, *inputs)[0]


def attempt(models, seed, index):
    rng = random.Random(f"{seed} {index}")
    source, content = models[index % len(models)]
    if rng.random() < 0.3:
        content, inputs_suit = damage_bytes(rng, content), True
    else:
        content, inputs_suit = (change_nnp if source.suffix == ".nnp" else change_onnx)(
            rng, content
        )
    data_sets = sorted(source.parent.glob("test_data_set_*")) if inputs_suit else []
    inputs = sorted(rng.choice(data_sets).glob("input_*.pb")) if data_sets else []

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, f"{seed}-{index}{source.suffix}")
        path.write_bytes(content)
        outcome = lyre("run", path, *inputs)[0] if inputs else run_on_ones(path)
    if outcome in ("crashed", "hung"):
        kept = BUILD / "fuzz/findings" / path.name
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(content)
        print(f"{outcome}, from {source}:", kept, *inputs, flush=True)
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="is searched for .onnx and .nnp files")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the number of the first mutation")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=min(4, len(os.sched_getaffinity(0))))
    options = parser.parse_args()
    paths = sorted([*options.folder.rglob("*.onnx"), *options.folder.rglob("*.nnp")])
    if not paths:
        parser.error(f"there are no models in {options.folder}")
    models = [(path, path.read_bytes()) for path in paths]

    with concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
        work = functools.partial(attempt, models, options.seed)
        counts = collections.Counter(
            pool.map(work, range(options.first, options.first + options.count))
        )
    outcomes = [
        f"{counts[name]} {name}" for name in ["ran", "only planned", "refused", "crashed", "hung"]
    ]
    print(f"{options.count} mutations of {len(models)} models:", ", ".join(outcomes))
    return counts["crashed"] + counts["hung"] > 0


if __name__ == "__main__":
    sys.exit(main())
