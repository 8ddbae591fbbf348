"""A fleet's verdicts as one page that needs no server."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib import resources

import msgspec

from agent.core import wording
from agent.core.evaluation.forecast import Forecast
from agent.core.results.reasons import count
from agent.fleet.check.matrix import Matrix
from agent.fleet.check.summary import Summary
from agent.web.page import template


def render(
    summary: Summary, matrix: Matrix, forecasts: Sequence[Forecast], caveats: Sequence[str], not_checked: str
) -> str:
    """`caveats` say what the page lacks."""
    script = resources.files(__package__).joinpath("fleet_page.js").read_text("utf-8")
    return template("fleet_page.html").render(
        summary=summary,
        forecasts=forecasts,
        caveats=caveats,
        not_checked=not_checked,
        made=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        # Without a `<`, no text can end the element that holds the data.
        data=msgspec.json.encode(matrix).decode().replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        wording=wording,
        count=count,
    )
