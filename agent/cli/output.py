"""Results go to standard output and all else to standard error. Users' text never acts on the terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import click
import msgspec

from agent.core.errors import printable
from agent.core.results.reasons import Answer, Reason

FINE, CLEAR_NO, BAD_INPUT, UNKNOWN = 0, 1, 2, 3
EXIT_STATUS = {Answer.YES: FINE, Answer.NO: CLEAR_NO, Answer.UNKNOWN: UNKNOWN}
COLOURS = {Answer.YES: "green", Answer.NO: "red", Answer.UNKNOWN: "yellow"}


def say(message: str) -> None:
    click.echo(printable(message, keep="\n"), err=True)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        say(f"warning: {message}")


def line(text: str = "", *, colour: str | None = None, bold: bool = False) -> None:
    click.secho(printable(text, keep="\n"), fg=colour, bold=bold or None)


def reason_lines(reasons: Iterable[Reason], indent: int, prefix: str = "") -> None:
    margin = " " * indent
    for reason in reasons:
        line(f"{margin}{prefix}{reason.code}: {reason.message}".replace("\n", f"\n{margin}"))


def table(rows: Sequence[Sequence[str]], *, indent: int = 0, header: bool = False) -> None:
    """Plain columns, never cut or wrapped, so that a line can be searched for and pasted."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        text = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        line(" " * indent + text.rstrip(), bold=header and number == 0)


def emit(report: object, output: str) -> None:
    """As `json` or `yaml`."""
    encoded = msgspec.json.encode(report)
    if output == "json":
        # JSON escapes the C0 controls, but not DEL or the C1 ones, which terminals also obey.
        text = msgspec.json.format(encoded).decode()
        sys.stdout.write((text if text.isascii() and "\x7f" not in text else _escape_controls(text)) + "\n")
    else:
        import yaml

        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        sys.stdout.write(yaml.dump(msgspec.json.decode(encoded), Dumper=dumper, sort_keys=False, width=120))


def _escape_controls(text: str) -> str:
    return text.translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)})


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows what is going on: live on a terminal, and not at all elsewhere."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda text: status.update(Text(printable(text, keep="\n")), spinner="dots")
