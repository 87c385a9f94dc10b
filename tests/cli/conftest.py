"""These tests mean the CPU, even where `auto` would find a GPU."""

import pytest


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
