import click

from agent.cli import options
from agent.cli.cluster import with_cluster
from agent.cli.output import EXIT_STATUS, emit, line, progress, reason_lines, say, warn
from agent.core import keys, wording
from agent.core.errors import UnknownError
from agent.core.results.reasons import Answer
from agent.fleet.move.plan import Move, plan_move
from agent.fleet.move.request import request_move, wait_for_agent
from agent.kube.api import Api


@click.command("move")
@click.argument("node")
@click.option("--to", required=True, metavar="POOL|none", help="The pool to be in, or none to leave.")
@click.option("--dry-run", is_flag=True, help="Show what would start and stop, but make no request.")
@click.option("--wait", is_flag=True, help="Block until the agent has answered.")
@click.option("--timeout", type=options.Duration(), default="2m", help="For --wait. Default: 2m.")
@options.cluster
@options.config
@options.output
def command(
    node: str,
    to: str,
    dry_run: bool,
    wait: bool,
    timeout: float,
    config: str | None,
    output: str,
    **flags: object,
) -> int:
    """Show the daemons that would start and stop, then ask NODE's agent to change its pool.

    Exits 1 if the pool refuses the node. The request then stands until the pool admits it.
    """
    settings = options.settings(config, **flags)

    async def work(api: Api) -> Answer:
        move = await plan_move(api, node, to, settings.transient_taints, options.files_for(settings))
        if output == "table":
            _show(move)
            say(wording.not_checked(move.unchecked, "change"))
        else:
            emit(move, output)
        if not move.has_agent:
            warn([f"no agent has written to {node} yet; nothing happens until one runs there"])
        if dry_run:
            return move.admitted
        requested = await request_move(api, move)
        say(f"requested; the agent on {node} decides")
        answer = move.admitted
        if wait and answer is not Answer.NO:
            with progress() as show:
                show(f"waiting for the agent on {node}")
                try:
                    answer, said = await wait_for_agent(api, requested, timeout)
                except UnknownError as outage:
                    raise UnknownError(
                        f"the request is made, but its outcome is not known: {outage}"
                    ) from None
            outcomes = {
                Answer.YES: "done",
                Answer.NO: "refused",
                Answer.UNKNOWN: f"not done after {timeout:g} s",
            }
            say(f"{outcomes[answer]}{': ' if said else ''}{said}")
        if answer is not Answer.YES:
            say(
                "the request stands until it is granted; to withdraw it: "
                f"kubectl annotate node {node} {keys.REQUESTED_POOL}-"
            )
        return answer

    return EXIT_STATUS[with_cluster(settings, work)]


def _show(move: Move) -> None:
    line(f"{move.node}: from {move.current or keys.NO_POOL} to {move.to}", bold=True)
    for verb, refs in (("starts", move.starts), ("stops", move.stops)):
        for ref in refs:
            line(f"  {verb} {ref}")
    if not (move.starts or move.stops):
        line("  starts and stops no daemon")
    if move.admitted is not Answer.YES:
        line(f"  pool {move.to} {'refuses' if move.admitted is Answer.NO else 'may not admit'} this node")
        reason_lines(move.reasons, 6)
