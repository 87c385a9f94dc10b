"""Keeps these tests from the user's cache of tuned engines, and offers the simulator."""

import pytest
from gpu_support import SIMULATOR


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("LYRE_CACHE_PATH", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def simulator(monkeypatch):
    monkeypatch.setenv("LYRE_CUDA_PATH", str(SIMULATOR))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
