"""An operator's request that a node change its pool. The node's own agent carries it out."""

import secrets

from agent.core import keys
from agent.core.membership.choice import request_in
from agent.core.membership.condition import own_condition, recorded_codes
from agent.core.membership.ownership import read_owned
from agent.core.model.objects import Node
from agent.core.results.reasons import Answer, Code
from agent.fleet.move.plan import Move
from agent.kube.api import Api
from agent.kube.node_writer import read_node, update_node
from agent.kube.resources import NODES
from agent.kube.waiting import Waiter


async def request_move(api: Api, move: Move) -> Node:
    # The ID makes a repeated request a new one, which is how a member takes on its Pool's removals.
    annotations = {keys.REQUESTED_POOL: move.to, keys.REQUEST_ID: secrets.token_hex(6)}
    patch = {"metadata": {"annotations": annotations}}
    return await update_node(api, await read_node(api, move.node), lambda _: patch, "nodemuster-move")


async def wait_for_agent(api: Api, requested: Node, seconds: float) -> tuple[Answer, str]:
    """Yes once the agent has carried the request out. Otherwise, what the Node's condition says."""
    request, waiter = request_in(requested.metadata.annotations), Waiter(api)
    nodes = waiter.watch(NODES.where(fieldSelector=f"metadata.name={requested.metadata.name}"))

    async def answer() -> tuple[Answer, str] | None:
        for node in nodes.items:
            if request and read_owned(node.metadata, (), ()).request == request.token:
                return Answer.YES, ""
            condition = own_condition(node)
            is_new = condition != own_condition(requested)
            if condition and is_new and Code.REQUEST_REFUSED in recorded_codes(condition):
                return Answer.NO, condition.message
        return None

    if answered := await waiter.until(answer, seconds):
        return answered
    return Answer.UNKNOWN, "".join(each.message for each in map(own_condition, nodes.items) if each)
