import click

from agent.cli import options
from agent.cli.cluster import default_namespace, with_cluster
from agent.cli.output import EXIT_STATUS, emit, line, say, warn
from agent.cli.render_diff import as_markdown, describe
from agent.core import wording
from agent.core.errors import InputError
from agent.core.model.daemons import DEFAULT_NAMESPACE
from agent.core.results.reasons import count
from agent.fleet.diff.places import with_places
from agent.fleet.diff.reading import ends_in_cluster, ends_in_files


@click.command("diff")
@options.files(required=True)
@click.option(
    "--base",
    "base_paths",
    metavar="PATH",
    multiple=True,
    help="Compare with these files, not with a cluster.",
)
@click.option("--whole-set", is_flag=True, help="Count DaemonSets and Pools that the files lack as deleted.")
@options.images
@options.namespace
@options.pod_dry_run
@options.cluster
@options.config
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "yaml", "markdown"]),
    default="table",
    help="Default: table.",
)
def command(
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    namespace: str | None,
    dry_run: bool,
    config: str | None,
    output: str,
    base_paths: tuple[str, ...] = (),
    whole_set: bool = False,
    images: bool = False,
    mirrors: tuple[str, ...] = (),
    **flags: object,
) -> int:
    """Show which nodes would gain or lose which daemons and pools if these files were applied.

    Exits 1 if a daemon or a pool would be lost, or a daemon would land where it cannot fit or run.
    """
    if mirrors and not images:
        raise click.UsageError("--mirror needs --images.")
    settings = options.settings(config, **flags)
    space = namespace or (DEFAULT_NAMESPACE if base_paths else default_namespace(settings))
    files, taints = options.files_for(settings, paths + more_paths, space), settings.transient_taints
    warn(files.warnings)
    if not files.manifests:
        raise InputError("the files hold no Kubernetes object; did the command that renders them fail?")
    if files.nodes:
        compared = "those of --base" if base_paths else "the cluster's"
        warn([f"the {count(len(files.nodes), 'Node')} in the files are left out; {compared} are compared"])
    if base_paths:
        base = options.files_for(settings, base_paths, space)
        warn([*base.warnings, *([] if base.daemons else ["--base holds no DaemonSet, so none can be lost"])])
        ends = ends_in_files(base, files, taints, space)
    else:
        ends = with_cluster(
            settings,
            lambda api: ends_in_cluster(api, files, taints, space, dry_run=dry_run, reads_secrets=True),
        )
    if whole_set:
        ends = ends.as_whole_set(files)
    if images:
        from agent.cli.images import with_image_offers

        ends = ends.with_daemons(lambda daemons: with_image_offers(daemons, mirrors))
    diff = with_places(ends.compare(), files, space)
    if output == "table":
        line("\n".join(describe(diff)))
        say(wording.not_checked(diff.unchecked, "change"))
    elif output == "markdown":
        line(as_markdown(diff))
    else:
        emit(diff, output)
    return EXIT_STATUS[diff.answer]
