"""One node's facts and verdicts, for people."""

from agent.cli.output import COLOURS, line, reason_lines, table
from agent.core import wording
from agent.core.model.objects import Json
from agent.core.results.verdicts import NodeVerdict
from agent.host.description import summarize


def host(description: Json) -> None:
    for title, rows in summarize(description).items():
        line(title, bold=True)
        table(rows, indent=2)


def verdicts(node: NodeVerdict) -> None:
    line()
    line(
        f"DaemonSets (overhead: {wording.overhead(node.overhead)})" if node.daemon_sets else "No DaemonSets",
        bold=True,
    )
    for daemon in wording.by_urgency(node.daemon_sets):
        requests = f" ({wording.requests(daemon.requests)})" if daemon.targeted else ""
        requests += f"; {wording.pod_state(daemon)}" if daemon.observed else ""
        line(
            f"  {wording.outcome(daemon):<13}{daemon.ref}{requests}",
            colour=None if daemon.targeted is False else COLOURS[daemon.outcome],
        )
        reason_lines(daemon.reasons, 6)
        reason_lines(daemon.warnings, 6, "warning: ")
    if node.pools:
        line()
        line("Pools", bold=True)
    for pool in node.pools:
        name = wording.pool_name(pool)
        member = name == node.pool
        line(
            f"  {wording.admission(pool):<13}{name}{' (member)' if member else ''}",
            colour=COLOURS[pool.admitted],
        )
        reason_lines(pool.reasons, 6)
        reason_lines(pool.warnings, 6, "warning: ")
        for consequence in wording.consequences(pool):
            line(f"      {consequence}")
