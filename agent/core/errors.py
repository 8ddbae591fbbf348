"""The two ways in which a command fails, and the wording that they share."""

from collections.abc import Iterable

FieldPath = tuple[str | int, ...]


class InputError(Exception):
    """The user's input is wrong; the message says where and why."""


class NotFoundError(InputError):
    """The user named something that does not exist."""


class UnknownError(Exception):
    """The answer could not be had: a server was unreachable or refused."""


class FieldError(InputError):
    """A bad value inside one object. Whoever knows the file adds its name and line."""

    def __init__(self, path: FieldPath, complaint: str) -> None:
        super().__init__(f"{format_path(path)} {complaint}".lstrip())
        self.path = path


def format_path(path: FieldPath) -> str:
    text = ""
    for step in path:
        if isinstance(step, int):
            text += f"[{step}]"
        elif step.isidentifier():
            text += f".{step}"
        else:
            text += f"[{quote(step)}]"
    return text.lstrip(".")


def quote(text: str, limit: int = 80) -> str:
    """Show a user's value in a message: quoted, on one line and of bounded length."""
    shown = text if len(text) <= limit else text[:limit] + "..."
    return f'"{printable(shown)}"'


def printable(text: str, keep: str = "") -> str:
    """Escape whatever a terminal would act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    # Imported here, since an agent that reads no files never needs it.
    import difflib

    by_lowercase = {choice.lower(): choice for choice in choices}
    found = difflib.get_close_matches(word[:100].lower(), by_lowercase, n=1, cutoff=cutoff)
    return by_lowercase[found[0]] if found else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    found = closest(word, choices)
    return f"; did you mean {found}?" if found else ""


def require_choice(path: FieldPath, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        listed = ", ".join(choice for choice in choices if choice)
        raise FieldError(path, f"must be one of {listed}, not {quote(value)}{did_you_mean(value, choices)}")
