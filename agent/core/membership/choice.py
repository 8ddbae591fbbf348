"""Which pool a node should be in. Membership is sticky: only a request ends or changes it."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from agent.core import keys
from agent.core.errors import did_you_mean, quote
from agent.core.evaluation.diagnosis import FAILURES
from agent.core.evaluation.pool_admission import Admission, admit
from agent.core.evaluation.pool_labels import Membership, held_back
from agent.core.kinds.catalog import Catalog
from agent.core.kinds.pool import Pool
from agent.core.model.nodes import NodeView
from agent.core.results.reasons import Answer, Code, Finding, Reason, no, not_read, warning

# Writes that the API server refused, by step, with the explanation.
Refusals = Mapping[str, Reason]
LEAVE_STEP = "leave"


class Request(msgspec.Struct, frozen=True):
    pool: str
    # Tells a new request for the same pool from one that was already carried out.
    token: str


def request_in(annotations: Mapping[str, str]) -> Request | None:
    pool = annotations.get(keys.REQUESTED_POOL, "").strip()[:253]
    identifier = annotations.get(keys.REQUEST_ID, "")[:64]
    return Request(pool, f"{pool}/{identifier}" if identifier else pool) if pool else None


class Choice(msgspec.Struct, frozen=True):
    """The membership to have next."""

    membership: Membership | None
    # Names the write, so that a refusal can be remembered.
    step: str | None = None
    # Why the node is in no pool, or how its own pool judges it.
    finding: Finding = Finding()
    admission: Admission | None = None
    fulfils_request: bool = False


def step_for(pool: Pool, part: str = "join") -> str:
    return f"{part} {pool.name}@{pool.resource_version}"


def choose_pool(node: NodeView, catalog: Catalog, wanted: str | None, refusals: Refusals) -> Choice:
    """For a node in no pool: the one that it asks for, or else the first that admits it."""
    if wanted == keys.NO_POOL:
        return Choice(
            None,
            finding=no(Code.LEFT_ON_REQUEST, "this node was asked to stay out of every pool"),
            fulfils_request=True,
        )
    if wanted:
        return enter(wanted, node, None, catalog, refusals)
    if catalog.pools_gap:
        return Choice(None, finding=not_read(catalog.pools_gap))
    reasons: list[Reason] = []
    for pool in catalog.pools:
        choice = enter(pool.name, node, None, catalog, refusals)
        if choice.membership:
            return choice
        if choice.finding.answer is Answer.UNKNOWN:
            return Choice(
                None,
                finding=replace(choice.finding, reasons=(*choice.finding.reasons, *reasons), warnings=()),
            )
        reasons += choice.finding.reasons
    return Choice(
        None,
        finding=Finding(Answer.NO, tuple(reasons))
        if reasons
        else no(Code.NO_POOLS, "there is no Pool to join"),
    )


def enter(
    name: str, node: NodeView, current: Membership | None, catalog: Catalog, refusals: Refusals
) -> Choice:
    """Join or move, whole or not at all. The membership is None on a refusal."""
    pool = catalog.pool(name)
    if pool is None or catalog.pools_gap:
        return Choice(None, finding=_not_found(name, catalog))
    admission = admit(pool, node, current, catalog, afresh=True)
    if admission.finding.answer is not Answer.YES:
        return Choice(None, finding=admission.finding.about(f"pool {name}"))
    if refusal := refusals.get(step_for(pool)):
        return Choice(None, finding=Finding(Answer.UNKNOWN, (refusal.about(f"pool {name}"),)))
    return Choice(admission.membership, step_for(pool), admission.finding, admission, fulfils_request=True)


def stay(node: NodeView, current: Membership, catalog: Catalog, refusals: Refusals) -> Choice:
    """Judge a member by its own pool, and take on what the pool has added."""
    pool = catalog.pool(current.name)
    if pool is None or catalog.pools_gap:
        return Choice(current, finding=_not_found(current.name, catalog))
    # A member whose daemon fails is still waiting for it. The gate says why.
    admission = admit(pool, node.excusing(FAILURES), current, catalog)
    finding, grown = admission.finding, admission.membership
    if finding.answer is Answer.UNKNOWN or pool.problem:
        return Choice(current, finding=finding, admission=admission)

    warnings = list(finding.warnings)
    if held := held_back(pool, grown):
        message = (
            f"pool {pool.name} no longer sets {', '.join(held)}; "
            f"`nodemuster move {node.name} --to {pool.name}` applies that"
        )
        warnings += warning(Code.POOL_CHANGE_HELD, message).warnings
    if finding.answer is Answer.NO:
        grown = replace(grown, yurt_pool=current.yurt_pool)
    step = step_for(pool, "taint")
    # While the pool refuses the node, a new taint waits: it may be what the required daemons do not tolerate.
    if grown.taints == current.taints or step in refusals or finding.answer is Answer.NO:
        warnings += [refusals[step]] if step in refusals else []
        grown, step = replace(grown, taints=current.taints), step_for(pool, "label")
    if step in refusals:
        warnings.append(refusals[step])
        grown = current
    return Choice(
        grown,
        step if grown != current else None,
        replace(finding, warnings=tuple(warnings)),
        admission,
    )


def _not_found(name: str, catalog: Catalog) -> Finding:
    if catalog.pools_gap:
        return not_read(catalog.pools_gap)
    hint = did_you_mean(name, (pool.name for pool in catalog.pools))
    return no(Code.POOL_NOT_FOUND, f"there is no Pool named {quote(name)}{hint}")


def pools_in_question(catalog: Catalog, current: Membership | None, requested: str | None) -> list[Pool]:
    """A member is judged by its own pool and by one that it asks for. Any other node is judged by all."""
    return [pool for pool in catalog.pools if current is None or pool.name in (current.name, requested)]
