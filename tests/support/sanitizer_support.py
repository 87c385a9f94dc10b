"""Telling a sanitized build, whose libraries Python and other plain programs cannot load."""

import pytest

from cli_support import PROGRAM

SANITIZED = PROGRAM.exists() and b"san_init" in PROGRAM.read_bytes()
REASON = "a sanitized library needs a sanitized program"

needs_plain_build = pytest.mark.skipif(SANITIZED, reason=REASON)
