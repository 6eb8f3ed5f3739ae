"""`tf.get_logger` and `tf.compat.v1.logging`, on Python's own logger named "tensorlet"."""

from __future__ import annotations

import logging
import sys
from collections import Counter
from typing import Any

DEBUG, INFO, WARN, ERROR, FATAL = logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.FATAL

_logger = logging.getLogger("tensorlet")
# Without a handler Python shows nothing below a warning, whatever the level.
if not _logger.hasHandlers():
    _handler = logging.StreamHandler()
    _handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    _handler.addFilter(lambda _: not logging.getLogger().handlers)
    _logger.addHandler(_handler)

debug, info, warning, error, fatal = (
    _logger.debug,
    _logger.info,
    _logger.warning,
    _logger.error,
    _logger.critical,
)
log = vlog = _logger.log
warn = warning
get_verbosity = _logger.getEffectiveLevel
_calls: Counter[tuple[str, int]] = Counter()


def get_logger() -> logging.Logger:
    """The logger that tensorlet's warnings go to."""
    return _logger


def set_verbosity(v: int | str) -> None:
    """Shows the messages of this level and above."""
    _logger.setLevel(v)


def flush() -> None:
    """Writes out what the handlers hold."""
    for handler in _logger.handlers:
        handler.flush()


def _earlier_calls() -> int:
    """How often the line that called this function's caller has done so before."""
    frame = sys._getframe(2)
    place = frame.f_code.co_filename, frame.f_lineno
    _calls[place] += 1
    return _calls[place] - 1


def log_if(level: int, msg: Any, condition: Any, *args: Any) -> None:
    """Logs if a condition holds."""
    if condition:
        log(level, msg, *args)


def log_first_n(level: int, msg: Any, n: int, *args: Any) -> None:
    """Logs the first `n` times that a line is reached."""
    log_if(level, msg, _earlier_calls() < n, *args)


def log_every_n(level: int, msg: Any, n: int, *args: Any) -> None:
    """Logs the first time that a line is reached, and every `n`th after."""
    log_if(level, msg, _earlier_calls() % n == 0, *args)
