import click

from agent.cli import options
from agent.cli.cluster import default_namespace, with_cluster
from agent.cli.output import EXIT_STATUS, emit, line, say, warn
from agent.core import wording
from agent.core.results.reasons import Answer, count, name_some
from agent.fleet.diff.comparison import Change, Diff, Effect, diff_with_cluster

_PHRASES = {
    Effect.DAEMON_LOST: "takes {subject} off {nodes}",
    Effect.DAEMON_BROKEN: "leaves {subject} on {nodes} where it cannot fit or run",
    Effect.POOL_DEGRADED: "degrades pool {subject} on {nodes}",
    Effect.POOL_LOST: "closes pool {subject} to {nodes} that it admits now",
    Effect.DAEMON_UNKNOWN: "leaves it unknown whether {subject} runs on {nodes}",
    Effect.POOL_UNKNOWN: "leaves it unknown whether pool {subject} admits {nodes}",
    Effect.DAEMON_GAINED: "starts {subject} on {nodes}",
    Effect.DAEMON_REPAIRED: "ends the trouble with {subject} on {nodes}",
    Effect.POOL_GAINED: "lets {nodes} join pool {subject}",
    Effect.POOL_RECOVERED: "restores pool {subject} on {nodes}",
}
_MAX_IN_HEADLINE = 3


@click.command("diff")
@options.files(required=True)
@options.namespace
@options.pod_dry_run
@options.cluster
@options.config
@options.output
def command(
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    namespace: str | None,
    dry_run: bool,
    config: str | None,
    output: str,
    **flags: object,
) -> int:
    """Show which nodes would gain or lose which daemons and pools if these files were applied.

    Exits 1 if a daemon or a pool would be lost, or a daemon would land where it cannot fit or run.
    """
    settings = options.settings(config, **flags)
    files = options.files_for(settings, paths + more_paths, namespace or default_namespace(settings))
    warn(files.warnings)
    if files.nodes:
        warn([f"the {count(len(files.nodes), 'Node')} in the files are left out; the cluster's are compared"])
    diff = with_cluster(
        settings,
        lambda api: diff_with_cluster(
            api, files, settings.transient_taints, dry_run=dry_run, reads_secrets=True
        ),
    )
    if output == "table":
        line("\n".join(describe(diff)))
        say(wording.not_checked(diff.unchecked, "change"))
    else:
        emit(diff, output)
    return EXIT_STATUS[diff.answer]


def describe(diff: Diff) -> list[str]:
    telling = [each for each in diff.changes if each.effect.answer is Answer.NO] or diff.changes
    *rest, last = [_phrase(each) for each in telling[:_MAX_IN_HEADLINE]] or ["moves no daemon and no pool"]
    more = f" (and {len(telling) - _MAX_IN_HEADLINE} more)" if len(telling) > _MAX_IN_HEADLINE else ""
    lines = [f"this change {', '.join(rest)}{' and ' if rest else ''}{last}{more}"]
    for change in diff.changes:
        mark = {Answer.YES: "+", Answer.NO: "-", Answer.UNKNOWN: "?"}[change.effect.answer]
        lines.append(f"{mark} {_phrase(change)}: {name_some(change.nodes)}")
        if change.effect.answer is not Answer.YES:
            said = (f"on {change.nodes[0]}, {each.code}: {each.message}" for each in change.reasons)
            lines += [f"    {part}" for text in said for part in text.split("\n")]
    return lines + [f"? {gap.code}: {gap.message}" for gap in diff.gaps]


def _phrase(change: Change) -> str:
    return _PHRASES[change.effect].format(subject=change.subject, nodes=count(len(change.nodes), "node"))
