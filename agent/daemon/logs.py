"""Logs: JSON lines under a service, readable ones on a terminal."""

import contextlib
import json
import logging
import os
import sys
import time
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partialmethod
from typing import Any

from agent.core.errors import printable

_Render = Callable[[dict[str, Any]], str]
_LEVELS = logging.getLevelNamesMapping()


def _as_json(entry: dict[str, Any]) -> str:
    return json.dumps(entry | {"timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}, default=str)


def _for_people(*, colors: bool) -> _Render:
    # It takes 1 MiB, so it is imported here. It would load rich for 4 more, but None makes that fail.
    hides_rich = sys.modules.setdefault("rich", None) is None  # type: ignore[arg-type]
    try:
        from structlog.dev import ConsoleRenderer
    finally:
        if hides_rich:
            del sys.modules["rich"]

    render = ConsoleRenderer(colors=colors, repr_native_str=False, sort_keys=False)

    def as_text(entry: dict[str, Any]) -> str:
        shown = {
            key: printable(each, keep="\n") if isinstance(each, str) else each for key, each in entry.items()
        }
        return render(None, "", shown | {"timestamp": time.strftime("%H:%M:%S")})

    return as_text


class _Log:
    def __init__(self) -> None:
        self.render: _Render = _as_json
        self.threshold = logging.INFO

    def _write(self, level: str, event: str, **fields: object) -> None:
        """It drops what it cannot write: a full disk or a closed pipe must not end the agent."""
        if _LEVELS[level.upper()] < self.threshold:
            return
        data = f"{self.render(fields | {'event': event, 'level': level})}\n".encode(errors="backslashreplace")
        with contextlib.suppress(OSError):
            while data:
                data = data[os.write(2, data) :]

    debug = partialmethod(_write, "debug")
    info = partialmethod(_write, "info")
    warning = partialmethod(_write, "warning")
    error = partialmethod(_write, "error")
    critical = partialmethod(_write, "critical")

    def exception(self, event: str, **fields: object) -> None:
        self.error(event, **fields, exception=traceback.format_exc().rstrip())


log = _Log()


class _Forward(logging.Handler):
    """Libraries' records, in the same format."""

    def emit(self, record: logging.LogRecord) -> None:
        log.warning(
            record.getMessage(),
            source=record.name,
            error=repr(record.exc_info[1]) if record.exc_info else None,
        )


def configure(log_format: str, level: str) -> None:
    on_terminal = sys.stderr.isatty()
    readable = log_format == "text" or (log_format == "auto" and on_terminal)
    log.render = _for_people(colors=on_terminal) if readable else _as_json
    log.threshold = _LEVELS[level.upper()]
    logging.basicConfig(level=logging.WARNING, handlers=[_Forward()], force=True)
