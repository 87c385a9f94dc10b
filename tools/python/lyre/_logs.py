"""The library's messages, as records of the logger "lyre"."""

import logging

from lyre import _native

_LOGGER = logging.getLogger("lyre")
_LEVELS = {1: logging.WARNING, 2: logging.INFO}


def forward_logs() -> None:
    for level, message in _native.take_logs():
        _LOGGER.log(_LEVELS.get(level, logging.DEBUG), message)
