"""Puts the built package on the path, and has the helpers' assertions explain themselves."""

import sys

import pytest

pytest.register_assert_rewrite("python_support")

from python_support import TREE  # noqa: E402

sys.path.insert(0, str(TREE))
