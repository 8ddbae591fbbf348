from collections import defaultdict
from collections.abc import Iterable

import click

from agent.cli import options
from agent.cli.cluster import with_cluster
from agent.cli.output import FINE, UNKNOWN, emit, line, say, warn
from agent.core import keys
from agent.core.results.reasons import count, name_some
from agent.fleet.prune.plan import Removal
from agent.fleet.prune.removal import PruneReport, prune


@click.command("prune")
@click.option("--node", "names", metavar="NAME", multiple=True, help="Only this Node. May be repeated.")
@click.option("-l", "--selector", metavar="SELECTOR", help="Only Nodes with these labels.")
@click.option(
    "--pool-labels", is_flag=True, help="Also remove pools' labels and taints, which stops their daemons."
)
@click.option(
    "--dry-run", is_flag=True, help="List what would go and which daemons would stop; write nothing."
)
@options.cluster
@options.output
def command(
    names: tuple[str, ...],
    selector: str | None,
    pool_labels: bool,
    dry_run: bool,
    output: str,
    **flags: object,
) -> int:
    """Remove the labels, annotations and condition that agents wrote, from every Node unless told.

    Stop the agents first: a running one writes them again.
    """
    if selector is not None:
        options.node_selector(selector, "; leave it out to prune every Node")
    finished: list[Removal] = []
    try:
        report = with_cluster(
            options.settings(None, **flags),
            lambda api: prune(
                api, names, selector or "", pool_labels=pool_labels, dry_run=dry_run, on_done=finished.append
            ),
        )
    except KeyboardInterrupt:
        done = sorted(node.name for node in finished if not (node.is_empty or node.error))
        say(
            f"interrupted after pruning {count(len(done), 'node')}{f' ({name_some(done)})' if done else ''}; "
            "the others are not pruned, or only in part. Running again is safe"
        )
        raise
    if output == "table":
        _show(report)
    else:
        emit(report, output)
    warnings = _nodes_by((text, node.name) for node in report.nodes for text in node.warnings)
    warn(f"{name_some(nodes)}: {text}" for text, nodes in warnings.items())
    failed = [node for node in report.nodes if node.error]
    for node in failed[:10]:
        say(f"nodemuster: {node.name}: {node.error}")
    if failed:
        say(f"nodemuster: {count(len(failed), 'node')} not pruned in full; running again is safe")
    return UNKNOWN if failed else FINE


def _show(report: PruneReport) -> None:
    done = [node for node in report.nodes if not node.is_empty and not node.error]
    remove, stop, start = (
        ("would remove", "would stop", "would start") if report.dry_run else ("removed", "stops", "starts")
    )
    for text, names in _nodes_by((_describe(node), node.name) for node in done).items():
        line(f"{name_some(names)}: {remove}", bold=True)
        line(text)
    stops = _nodes_by((ref, node.name) for node in done for ref in node.stops)
    starts = _nodes_by((ref, node.name) for node in done for ref in node.starts)
    for verb, nodes_by_daemon, colour in ((stop, stops, "red"), (start, starts, None)):
        for ref, names in sorted(nodes_by_daemon.items()):
            line(f"{ref} {verb} on {count(len(names), 'node')}: {name_some(names)}", colour=colour)
    if done and not stops:
        line(f"no daemon {stop}")
    kept = _nodes_by((node.kept_pool, node.name) for node in report.nodes if node.kept_pool)
    for pool, names in sorted(kept.items()):
        line(
            f"pool {pool} keeps its labels and taints on {count(len(names), 'node')}; "
            "--pool-labels removes them"
        )
    line(f"{'would prune' if report.dry_run else 'pruned'} {len(done)} of {count(len(report.nodes), 'node')}")


def _describe(node: Removal) -> str:
    parts = {
        "labels": node.labels,
        "taints": node.taints,
        "annotations": node.annotations,
        "condition": (keys.CONDITION,) if node.condition else (),
    }
    return "\n".join(f"  {noun}: {', '.join(items)}" for noun, items in parts.items() if items)


def _nodes_by(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for key, name in pairs:
        grouped[key].append(name)
    return grouped
