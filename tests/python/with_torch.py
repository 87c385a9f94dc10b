"""Runs the package against PyTorch's tensors on the host: with_torch.py FLOAT_MODEL BFLOAT_MODEL.

Both models give y = left - right.
"""

import sys

import torch

import lyre

for path, dtype in zip(sys.argv[1:], (torch.float32, torch.bfloat16), strict=True):
    session = lyre.Session(path, backend="cpu")
    base = torch.arange(30).to(dtype)
    right = torch.ones(5, 3, dtype=dtype)
    for left in (base[3:18].view(5, 3), base[::2].view(3, 5).T, base[:3].expand(5, 3)):
        inputs = {"left": left, "right": right}
        tensor = session.run_dlpack(inputs)["y"]
        y = torch.from_dlpack(tensor)
        assert y.data_ptr() == torch.from_dlpack(tensor).data_ptr()
        del tensor
        session.run({"left": right, "right": right})
        assert y.dtype == dtype and torch.equal(y, left - right)
        assert session.run(inputs)["y"].astype("float32").tolist() == y.tolist()
        into = torch.zeros_like(right)
        session.run_into(inputs, {"y": into})
        assert torch.equal(into, y)
    empty = torch.zeros(0, 3, dtype=dtype)
    assert torch.from_dlpack(session.run_dlpack({"left": empty, "right": empty})["y"]).shape == (
        0,
        3,
    )
print("passed")
