"""Verdicts in a few words, the same on the terminal and on the page."""

from collections.abc import Iterable

from agent.core.model.pool_names import PoolRef
from agent.core.model.quantity import format_amount
from agent.core.results.reasons import Answer, count, name_some
from agent.core.results.verdicts import DaemonVerdict, Overhead, PoolVerdict, Requests


def outcome(daemon: DaemonVerdict) -> str:
    return daemon.headline.value


def by_urgency(daemons: Iterable[DaemonVerdict]) -> list[DaemonVerdict]:
    return sorted(
        daemons,
        key=lambda each: (each.targeted is False, each.outcome is Answer.YES, each.outcome is Answer.UNKNOWN),
    )


def admission(pool: PoolVerdict) -> str:
    return {Answer.YES: "admitted", Answer.NO: "refused", Answer.UNKNOWN: "unknown"}[pool.admitted]


def pool_name(pool: PoolVerdict) -> str:
    return str(PoolRef(pool.name, pool.group))


def consequences(pool: PoolVerdict) -> list[str]:
    if pool.admitted is Answer.NO:
        return []
    lines = [
        f"joining {verb} {name_some(refs, 10)}"
        for verb, refs in (("starts", pool.starts), ("stops", pool.stops))
        if refs
    ]
    return [*lines, f"overhead as a member: {overhead(pool.overhead)}"]


def memory(size: int) -> str:
    return f"{size / 2**30:.1f}Gi" if size >= 10 * 2**30 else f"{-(-size // 2**20)}Mi"


def requests(amounts: Requests | Overhead) -> str:
    return f"{format_amount('cpu', amounts.cpu_millis)} cpu, {memory(amounts.memory_bytes)}"


def overhead(amounts: Overhead) -> str:
    return f"{requests(amounts)}, {count(amounts.pods, 'pod')}"
