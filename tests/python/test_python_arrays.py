"""What goes into a run from Python, and what comes out."""

import copy
import gc
import sys
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from python_support import DIFFERENCE, import_package, session_of

from cli_support import DEMO

lyre = import_package()

LEFT = np.arange(6, dtype="float32").reshape(2, 3)
ONES = np.ones((2, 3), "float32")
TYPES = "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
EXTRA_TYPES = "bfloat16 float8_e4m3fn float8_e5m2 float4_e2m1fn int4 uint4"


class Foreign:
    """An array that only DLPack can reach."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class Old(Foreign):
    """One from before DLPack 1."""

    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


@pytest.fixture
def difference():
    return session_of(DIFFERENCE)


def cast_session(source, target):
    def number(name):
        return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name))

    x, y = (onnx.TensorProto.DataType.Name(number(name)).lower() for name in (source, target))
    return session_of(f"({x}[n] x) => ({y}[n] y) {{ y = Cast<to = {number(target)}>(x) }}", 23)


def test_the_demo_matches_onnx_runtime():
    image = np.random.default_rng(0).random((3, 1, 28, 28), "float32")
    found = lyre.Session(DEMO / "lenet5.onnx", backend="cpu").run({"image": image})
    (expected,) = onnxruntime.InferenceSession(DEMO / "lenet5.onnx").run(None, {"image": image})
    assert list(found) == ["probabilities"]
    np.testing.assert_allclose(found["probabilities"], expected, atol=1e-6, strict=True)


@pytest.mark.parametrize("rows", [0, 2, 100_000])  # the last is handed over, and not copied
def test_results_outlive_later_runs_and_the_session(rows):
    session = session_of(DIFFERENCE)
    zeros = np.zeros((rows, 3), "float32")
    results = [session.run({"left": zeros + i, "right": zeros})["y"] for i in range(4)]
    del session
    for i, result in enumerate(results):
        result += 1
        np.testing.assert_array_equal(result, zeros + i + 1, strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_an_input_is_not_copied_and_not_kept(wrap):
    session = session_of("(float[n] x) => (float y) { y = ReduceMax<keepdims = 0>(x) }")
    x = np.arange(1 << 20, dtype="float32")
    x.flags.writeable = False
    tracemalloc.start()  # which NumPy reports its buffers to
    y = session.run({"x": wrap(x)})["y"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (y.shape, y) == ((), len(x) - 1)
    assert peak < x.nbytes / 10
    watcher = weakref.ref(x)
    del x
    assert watcher() is None


@pytest.mark.parametrize(
    "left",
    [
        np.asfortranarray(LEFT),
        LEFT[::-1, ::-1],
        np.broadcast_to(LEFT[0], (2, 3)),
        LEFT.astype(">f4"),
        np.frombuffer(b"\0" + LEFT.tobytes(), "float32", offset=1).reshape(2, 3),
        LEFT.tolist(),
        memoryview(LEFT),
    ],
    ids=["fortran", "reversed", "broadcast", "big-endian", "misaligned", "list", "buffer"],
)
def test_other_layouts_are_copied(difference, left):
    y = difference.run({"left": left, "right": ONES})["y"]
    np.testing.assert_array_equal(y, np.asarray(left) - 1)


@pytest.mark.parametrize("wrap", [Foreign, Old])
@pytest.mark.parametrize("left", [LEFT, np.asfortranarray(LEFT), LEFT[::-1, ::-1], LEFT[1:]])
def test_dlpack_inputs(difference, wrap, left):
    y = difference.run({"left": wrap(left), "right": ONES[: len(left)]})["y"]
    np.testing.assert_array_equal(y, left - 1)


@pytest.mark.parametrize("name", [*TYPES.split(), *EXTRA_TYPES.split()])
def test_each_type_goes_in_and_out(name):
    floats = np.array([0, 1, 1 if name == "bool" else 3 if name[0] == "u" else -3], "float32")
    typed = floats.astype(getattr(ml_dtypes, name, name))
    assert cast_session(name, "float32").run({"x": typed})["y"].tolist() == floats.tolist()
    found = cast_session("float32", name).run({"x": floats})["y"]
    assert (found.dtype, found.tobytes()) == (typed.dtype, typed.tobytes())


def test_bfloat16_without_ml_dtypes_names_the_fix(monkeypatch):
    session = cast_session("float32", "bfloat16")
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    monkeypatch.delitem(np.sctypeDict, "bfloat16")
    lyre._dtypes.to_numpy.cache_clear()
    with pytest.raises(lyre.UnsupportedError, match=r"pip install .*ml_dtypes"):
        session.run({"x": [1.5]})
    tensor = session.run_dlpack({"x": [1.5]})["y"]
    monkeypatch.undo()
    assert cast_session("bfloat16", "float32").run({"x": Foreign(tensor)})["y"] == [1.5]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"left": LEFT.astype("float64")}, "'left': expected the type float32, found float64"),
        ({"left": LEFT.astype("complex64")}, "'left': .* found the type complex64"),
        ({"left": Foreign(LEFT.astype("complex64"))}, "'left': expected a tensor of real"),
        ({"left": "cat.png"}, "'left': .* found the type <U7"),
        ({"left": [[1, 2], [3]]}, "'left': expected numbers in the shape of an array"),
        ({"left": LEFT.T}, "'left': expected the shape <n>x3, found 3x2"),
        ({"left": np.zeros([1] * 9, "float32")}, "'left': expected 0 to 8 axes, found 9"),
        ({"lift": LEFT}, "no input named 'lift'; expected 'left', 'right'"),
        ({}, "'left': it is missing"),
    ],
)
def test_a_bad_input_is_named(difference, inputs, message):
    difference.run({"left": LEFT, "right": ONES})
    with pytest.raises(lyre.InputError, match=message):
        difference.run({"right": ONES, **inputs})
    np.testing.assert_array_equal(difference.run({"left": LEFT, "right": ONES})["y"], LEFT - 1)


def test_inputs_must_have_names(difference):
    with pytest.raises(TypeError, match="expected a dict of inputs by name, found ndarray"):
        difference.run(LEFT)


@pytest.mark.parametrize("numbers", [[1.5], [300], [-1], [float("nan")], [2**70]])
def test_numbers_are_converted_only_if_they_fit(numbers):
    session = cast_session("uint8", "float32")
    assert session.run({"x": [255, 2.0]})["y"].tolist() == [255, 2]
    with pytest.raises(lyre.InputError, match="input 'x'"):
        session.run({"x": numbers})


def test_some_outputs_can_be_chosen():
    session = session_of("(float x) => (float a, float b) { a = Neg(x) b = Add(x, x) }")
    assert session.run({"x": 2}) == {"a": -2, "b": 4}
    assert session.run({"x": np.float32(2)}, ["b"]) == {"b": 4}
    with pytest.raises(lyre.InputError, match="no output named 'c'; expected 'a', 'b'"):
        session.run({"x": 2}, ["c"])


def test_sequences():
    session = session_of(
        "(seq(float[n]) s, float[m] x) => (seq(float[k]) t) { t = SequenceInsert(s, x) }"
    )
    assert session.inputs[0].is_sequence
    for items in ([], [LEFT[0], LEFT[:, 1]]):
        found = session.run({"s": items, "x": ONES[0]})["t"]
        assert [item.tolist() for item in found] == [item.tolist() for item in [*items, ONES[0]]]
    with pytest.raises(lyre.InputError, match="'s': expected a list of tensors, found ndarray"):
        session.run({"s": LEFT, "x": ONES[0]})


@pytest.mark.parametrize(("kind", "value"), [("float[3]", LEFT[0]), ("seq(float[3])", [LEFT[0]])])
def test_an_optional_that_is_left_out_does_not_keep_its_last_value(kind, value):
    session = session_of(f"(optional({kind}) x) => (optional({kind}) y) {{ y = Identity(x) }}")
    np.testing.assert_array_equal(session.run({"x": value})["y"], value)
    assert session.run({}) == session.run({"x": None}) == {"y": None}


def test_a_tensor_is_shared_through_dlpack_and_goes_back_in():
    session = session_of(DIFFERENCE)
    tensor = session.run_dlpack({"left": LEFT, "right": ONES})["y"]
    assert (tensor.dtype, tensor.shape, tensor.device) == ("float32", (2, 3), "cpu")
    np.testing.assert_array_equal(session.run({"left": tensor, "right": ONES})["y"], LEFT - 2)
    shared = [np.from_dlpack(tensor), np.from_dlpack(Old(tensor)), np.asarray(tensor)]
    copies = [np.from_dlpack(tensor, copy=True), np.array(tensor)]
    assert all(np.shares_memory(array, shared[0]) for array in shared)
    assert not any(np.shares_memory(array, shared[0]) for array in copies)
    with pytest.raises(TypeError, match="cannot be pickled or copied"):
        copy.deepcopy(tensor)
    del tensor
    session.run({"left": ONES, "right": ONES})
    del session
    for array in shared + copies:
        np.testing.assert_array_equal(array, LEFT - 1, strict=True)


def test_memory_that_is_let_go_is_used_again(difference):
    addresses = set()
    for version in [None, (1, 0)] * 4:
        tensor = difference.run_dlpack({"left": LEFT, "right": ONES})["y"]
        tensor.__dlpack__(max_version=version)  # and never consumed
        addresses.add(np.from_dlpack(tensor).ctypes.data)
    assert len(addresses) == 2


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_run_into_writes_in_place_and_then_lets_go(difference, wrap):
    y = np.zeros((2, 3), "float32")
    difference.run_into({"left": LEFT, "right": ONES}, {"y": wrap(y)})
    assert not difference.run({"left": ONES, "right": ONES})["y"].any()
    np.testing.assert_array_equal(y, LEFT - 1)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.zeros((1, 3), "float32"), "expected 24 bytes"),
        (np.zeros((3, 3), "float32"), r"expected the shape \(2, 3\), found \(3, 3\)"),
        (np.zeros((2, 3)), "expected the type float32"),
        (np.zeros((3, 2), "float32").T, "writable and contiguous"),
        (np.frombuffer(bytes(24), "float32"), "writable and contiguous"),
        (Foreign(np.frombuffer(bytes(24), "float32")), "writable and contiguous"),
        ([0.0] * 6, "writable and contiguous"),
        (LEFT, "overlaps that of 'left'"),
    ],
)
def test_run_into_refuses_an_unfit_array(difference, y, message):
    with pytest.raises(lyre.InputError, match=f"output 'y': .*{message}"):
        difference.run_into({"left": LEFT, "right": ONES}, {"y": y})


def test_runs_leak_nothing(difference):
    def work():
        for _ in range(200):
            difference.run({"left": Foreign(LEFT), "right": ONES})
            np.from_dlpack(difference.run_dlpack({"left": LEFT, "right": ONES})["y"])
            with pytest.raises(lyre.InputError):
                difference.run({"left": LEFT.T, "right": ONES})
        gc.collect()
        return sys.getallocatedblocks()

    work()
    references = sys.getrefcount(LEFT)
    blocks = work()
    assert work() - blocks < 100
    assert sys.getrefcount(LEFT) == references
