from functools import partial

import click
from msgspec.structs import replace

from agent.cli import files, options
from agent.cli.cluster import default_namespace, with_source
from agent.cli.output import emit, line, note, warn
from agent.cli.render_diff import as_markdown, describe
from agent.core import wording
from agent.core.errors import InputError
from agent.core.model.daemons import DEFAULT_NAMESPACE
from agent.core.results.reasons import Code, Reason
from agent.fleet.diff.one_cluster import require_one_cluster
from agent.fleet.diff.places import with_places
from agent.fleet.diff.reading import change_in_cluster, change_in_files
from agent.fleet.saved.change import change_in_saved
from agent.fleet.snapshot.from_cluster import Query
from agent.fleet.snapshot.images import ImageOptions
from agent.inputs.rules import Rules, folded


@click.command("diff")
@files.reading_options(goes_on=True, required=True)
@click.option(
    "--base",
    "base_paths",
    metavar="PATH",
    type=options.PATH,
    multiple=True,
    help="Compare with these files, not with a cluster.",
)
@click.option("--whole-set", is_flag=True, help="Count DaemonSets and Pools that the files lack as deleted.")
@click.option(
    "--whole-set-of",
    "earlier_paths",
    metavar="PATH",
    type=options.PATH,
    multiple=True,
    help="The same, but only for those that this checkout holds.",
)
@options.images
@options.namespace
@options.pod_dry_run
@options.verbose
@options.cluster
@options.config
@options.output_as("markdown")
def command(
    paths: tuple[str, ...],
    rules: Rules,
    namespace: str | None,
    dry_run: bool,
    config: str | None,
    output: str,
    images: ImageOptions,
    base_paths: tuple[str, ...] = (),
    whole_set: bool = False,
    earlier_paths: tuple[str, ...] = (),
    verbose: bool = False,
    **flags: object,
) -> int:
    """Show which nodes would gain or lose which daemons and pools if these files were applied.

    Exits 1 if a daemon or a pool would be lost, or a daemon would land where it cannot fit or run.
    """
    settings = options.settings(config, **flags)
    space = namespace or (DEFAULT_NAMESPACE if base_paths else default_namespace(settings))
    read = partial(files.read, namespace=space, built_in_profiles=settings.built_in_profiles)
    base = read(base_paths, replace(rules, kustomizations=())) if base_paths else None
    rules = files.for_base(rules, base) if base else files.for_cluster(rules, settings)
    earlier = None
    if earlier_paths:
        # What `--base` holds too has had its warnings.
        earlier = read(
            earlier_paths, replace(rules, kustomizations=()), quietly=set(earlier_paths) <= set(base_paths)
        )
    if known := earlier or base:
        rules = replace(rules, earlier=known.deployed, is_whole=whole_set or bool(earlier))
    given = read(paths, files.without_checkouts(rules, (*base_paths, *earlier_paths)))
    if not given.manifests:
        deployed = " that is deployed" if known and known.deployed.objects else ""
        raise files.nothing_to_judge(given, f"the files hold no Kubernetes object{deployed}")
    require_one_cluster(given, known if rules.is_whole else None)
    skips = files.missed(given)
    if (whole_set or earlier) and (lost := files.newly_missed(given, earlier)):
        flag = "--whole-set-of" if earlier else "--whole-set"
        raise InputError(f"{flag} would count what was skipped as deleted. {files.not_judged(lost)}")
    if base:
        warn([] if base.daemons else ["--base holds no DaemonSet, so none can be lost"])
        change = partial(change_in_saved, base.saved) if base.saved else change_in_files
        ends, skips = change(base, given, settings, space, images), files.missed(given, base)
    else:
        ends = with_source(
            settings,
            images,
            lambda source: change_in_cluster(source, given, space, query=Query(dry_run=dry_run)),
        )
    if earlier:
        ends, skips = ends.as_whole_set(given, earlier), list(dict.fromkeys((*skips, *files.missed(earlier))))
    elif whole_set:
        ends = ends.as_whole_set(given)
    ends = ends.as_upgraded(given, base)
    warn(ends.warnings)
    diff = with_places(ends.compare(), given, space)
    diff = replace(diff, gaps=(*diff.gaps, *(Reason(Code.INVALID_OBJECT, each) for each in folded(skips))))
    if output == "table":
        line("\n".join(describe(diff, verbose=verbose)))
        note(wording.not_checked(diff.open_checks, "change", verbose=verbose))
    elif output == "markdown":
        line(as_markdown(diff))
    else:
        emit(diff, output)
    return files.exit_status(diff.answer, skips)
