"""Turns whatever ends a command early into a message and a status. That status is never 1, a clear no."""

import contextlib
import io
import os
import sys
import traceback
from collections.abc import Iterator

import click

from agent.cli.output import BAD_INPUT, UNKNOWN, say
from agent.core.errors import InputError, UnknownError

_INTERRUPTED, _BROKEN_PIPE = 130, 141


def prepare_streams() -> None:
    """Python has None for a stream that was closed at the start."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdin is None:
        # Open for writing alone, so that a read fails as it does on a closed stream.
        sys.stdin = open(os.open(os.devnull, os.O_WRONLY))  # noqa: SIM115
    if sys.stdout is None:
        sys.stdout = open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@contextlib.contextmanager
def exiting_on_mishaps() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
        return
    except (click.ClickException, click.exceptions.Exit):
        raise
    except (InputError, UnknownError) as error:
        status, message = BAD_INPUT if isinstance(error, InputError) else UNKNOWN, str(error)
    except KeyboardInterrupt:
        status, message = _INTERRUPTED, ""
    except BrokenPipeError:
        status, message = _BROKEN_PIPE, ""
    except OSError as error:
        where = error.filename or "input or output failed"
        status, message = UNKNOWN, f"{where}: {error.strerror or error}"
    except MemoryError:
        status, message = UNKNOWN, "out of memory"
    except Exception:
        status, message = UNKNOWN, f"this is a fault in nodemuster itself:\n{traceback.format_exc().rstrip()}"
    if message:
        with contextlib.suppress(OSError):
            say(f"nodemuster: {message}")
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            # Python flushes once more at exit, and would change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
