"""What the node tests leave out: older opsets' spellings, groups, and operands that are views."""

import pytest

from graph_support import check

X = "float[2,3,4,5] x"

GRAPHS = {
    "softmax flattens": (11, f"({X}) => (float[] y) {{ y = Softmax<axis=1>(x) }}"),
    "clip by attributes": (7, f"({X}) => (float[] y) {{ y = Clip<min=-0.2, max=0.4>(x) }}"),
    "slice by attributes": (
        9,
        f"({X}) => (float[] y) {{ y = Slice<starts=[1,-3], ends=[9,-1], axes=[1,3]>(x) }}",
    ),
    "pad by attributes": (
        7,
        f"({X}) => (float[] y) {{ y = Pad<pads=[0,1,2,-1,0,0,-1,2], value=3.0>(x) }}",
    ),
    "split by attributes": (
        11,
        f"({X}) => (float[] y, float[] z) {{ y, z = Split<axis=-1, split=[2,3]>(x) }}",
    ),
    "axes by attributes": (
        11,
        f"""({X}) => (float[] y) {{
            s = ReduceSum<axes=[0,2]>(x)
            t = Squeeze<axes=[2]>(s)
            y = Unsqueeze<axes=[-1,1]>(t) }}""",
    ),
    "grouped dilated convolution": (
        11,
        """(float[2,6,9,8] x, float[4,3,3,2] w, float[4] wb) => (float[] y) {
            y = Conv<group=2, dilations=[2,1], strides=[1,2], pads=[2,0,1,1]>(x, w, wb) }""",
    ),
    "channel multiplier": (
        11,
        """(float[1,3,7] x, float[6,1,4] w) => (float[] y) {
            y = Conv<group=3, auto_pad="SAME_LOWER">(x, w) }""",
    ),
    "volume": (
        11,
        """(float[1,2,4,5,6] x, float[3,2,2,3,2] w) => (float[] y) {
            y = Conv<auto_pad="SAME_UPPER", strides=[2,1,2]>(x, w) }""",
    ),
    "transposed convolution": (
        11,
        """(float[2,4,3,5] x, float[4,3,3,4] w, float[6] wb) => (float[] y) {
            y = ConvTranspose<group=2, strides=[2,3], dilations=[2,1], pads=[1,0,2,3],
                              output_padding=[1,2]>(x, w, wb) }""",
    ),
    "resize before opset 11": (
        10,
        f"""({X}) => (float[] y) <float[4] scales = {{1,1,2,1.5}}> {{
            y = Resize<mode="linear">(x, scales) }}""",
    ),
    "reshape after transpose": (
        13,
        f"""({X}) => (float[] y) <int64[2] shape = {{0,-1}}> {{
            t = Transpose<perm=[2,0,3,1]>(x)
            y = Reshape(t, shape) }}""",
    ),
    "an input and a weight as outputs": (
        13,
        "(float[3] x, float[2] w) => (float[] y, float[] z) { y = Identity(x) z = Identity(w) }",
    ),
    "an empty operand": (
        13,
        """(float[2,0] x, float[0,3] w, float[2,0] e) => (float[] y) {
            p = MatMul(x, w)
            y = Concat<axis=1>(e, p, e) }""",
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_matches_onnx_runtime(tmp_path, name):
    opset, text = GRAPHS[name]
    assert check(tmp_path, text, opset)
