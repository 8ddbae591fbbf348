from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
import msgspec

from agent.cli import options, render, render_fleet
from agent.cli.output import EXIT_STATUS, emit, line, warn
from agent.core import keys, wording
from agent.core.errors import NotFoundError, UnknownError
from agent.core.evaluation.forecast import forecast
from agent.core.evaluation.grouping import questions_of
from agent.core.kinds.catalog import Catalog, build_catalog
from agent.core.kinds.kind import Reading
from agent.core.kinds.node_report import NODE_REPORT_KIND
from agent.core.kinds.pod import POD_KIND
from agent.core.model.daemons import DEFAULT_NAMESPACE
from agent.core.model.pool_names import MEMBER_LABELS, PoolRef, resolve_pool
from agent.core.results.verdicts import NodeVerdict
from agent.fleet.check.explanation import explain
from agent.fleet.check.summary import survey
from agent.fleet.evidence.sightings import with_pods_from_files
from agent.fleet.model import FleetNode, fleet_nodes, require_nodes
from agent.fleet.node_counts import with_node_counts
from agent.inputs import manifests
from agent.inputs.settings import Settings

if TYPE_CHECKING:
    from agent.kube.api import Api

# With more Nodes in the files than this, the table is a matrix.
_MAX_EXPLAINED = 10


class _Subject(msgspec.Struct, frozen=True):
    nodes: list[FleetNode]
    catalog: Catalog


class _Question(msgspec.Struct, frozen=True):
    """As much of it as decides what is read from a cluster."""

    nodes: Sequence[str]
    pool: str | None
    dry_run: bool
    is_brief: bool


@click.command("check")
@options.files()
@click.option(
    "--cluster", "use_cluster", is_flag=True, help="Also read the cluster. Files replace its objects."
)
@click.option(
    "--node", "names", metavar="NAME", multiple=True, help="Explain this node in full. May be repeated."
)
@click.option("--pool", metavar="NAME[.GROUP]", help="Only this pool; exit 1 if it refuses a node.")
@click.option("--summary", is_flag=True, help="Only counts and problems.")
@options.pod_dry_run
@options.images
@options.namespace
@options.host_root
@options.cluster
@options.config
@options.output
def command(
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    use_cluster: bool,
    names: tuple[str, ...],
    pool: str | None,
    summary: bool,
    dry_run: bool,
    images: bool,
    mirrors: tuple[str, ...],
    namespace: str | None,
    config: str | None,
    output: str,
    **flags: object,
) -> int:
    """Judge nodes against DaemonSets and pools. With no Node given, judge this host.

    Exits 1 if a targeted daemon fails, or would not run, or if --pool refuses a node.
    """
    settings, paths = options.settings(config, **flags), options.all_paths(paths, more_paths)
    if not use_cluster and (flags["kubeconfig"] or flags["context"]):
        warn(["the cluster is read only with --cluster"])
    is_matrix = output == "table" and not names
    if use_cluster:
        question = _Question(names, pool, dry_run, is_brief=(summary or is_matrix) and not names)
        subject = _from_cluster(paths, namespace, question, settings)
    else:
        subject = _from_files(paths, namespace, settings)
    nodes, catalog = _select(subject.nodes, names), subject.catalog
    only = None if pool is None else _resolve(pool, subject)
    if only and only not in catalog.pool_refs:
        # A pool that only labels name has no rules to judge other nodes by.
        nodes = [node for node in nodes if only in node.pools]
    warn(gap.message for gap in catalog.gaps)
    if not (catalog.daemons or catalog.pool_refs):
        warn(["there is no DaemonSet and no pool to check; name files with -f, or use --cluster"])
    if images:
        from agent.cli.images import with_image_offers

        catalog = msgspec.structs.replace(catalog, daemons=with_image_offers(catalog.daemons, mirrors))

    forecasts = [
        forecast(each, catalog.daemons)
        for each in catalog.karpenter_pools
        if only in (None, PoolRef(each.name, keys.KARPENTER_GROUP))
    ]
    if summary or (is_matrix and (use_cluster or len(nodes) > _MAX_EXPLAINED)):
        surveyed = survey(nodes, catalog, only)
        answer, report = surveyed.answer, msgspec.to_builtins(surveyed.summary)
        unchecked = set(surveyed.summary.unchecked)
        if output == "table":
            render_fleet.survey(surveyed, matrix=not summary)
    else:
        verdicts, answer = explain(nodes, catalog, only)
        report = {"nodes": verdicts}
        unchecked = {name for each in verdicts for name in wording.unchecked_in(each.daemon_sets, each.pools)}
        if output == "table":
            _show_each(nodes, verdicts)
    if output == "table":
        render_fleet.forecasts(forecasts, each_daemon=not summary)
        line()
        line(wording.not_checked(unchecked, "cluster" if use_cluster else "files"))
    else:
        emit(report | {"forecasts": forecasts}, output)
    return EXIT_STATUS[answer]


def _show_each(nodes: Sequence[FleetNode], verdicts: Sequence[NodeVerdict]) -> None:
    for node, verdict in zip(nodes, verdicts, strict=True):
        if node is not nodes[0]:
            line()
        line(f"Node {node.name}{render_fleet.membership(node.pools)}", bold=True)
        render.verdicts(verdict)


def _load(paths: tuple[str, ...], namespace: str, settings: Settings) -> manifests.Inventory:
    files = options.files_for(settings, paths, namespace)
    warn(files.warnings)
    return files


def _from_files(paths: tuple[str, ...], namespace: str | None, settings: Settings) -> _Subject:
    files = _load(paths, namespace or DEFAULT_NAMESPACE, settings)
    catalog = with_node_counts(
        build_catalog(files.by_kind, transient_taints=settings.transient_taints), files.nodes
    )
    reported = fleet_nodes(files.nodes, catalog, Reading(files.others.get(NODE_REPORT_KIND, ())))
    nodes = with_pods_from_files(reported, catalog, files.others.get(POD_KIND, ()))
    return _Subject(nodes or [_this_host(settings, catalog)], catalog)


def _from_cluster(
    paths: tuple[str, ...], namespace: str | None, question: _Question, settings: Settings
) -> _Subject:
    # Imported here, so that checking files loads no HTTP client.
    from agent.cli.cluster import default_namespace, with_cluster
    from agent.fleet.evidence.reading import observe
    from agent.fleet.reading import read_fleet

    files = _load(paths, namespace or default_namespace(settings), settings)

    async def read(api: "Api") -> _Subject:
        fleet = await read_fleet(
            api,
            files,
            settings.transient_taints,
            question.nodes or None,
            dry_run=question.dry_run,
            shows_all_pools=True,
            reads_secrets=True,
        )
        subject = _Subject(fleet.judged(files.nodes), fleet.catalog)
        only = None if question.pool is None else _resolve(question.pool, subject)
        nodes, failure = await observe(api, subject.nodes, fleet.catalog, brief=question.is_brief, only=only)
        warn([failure.message] if failure else [])
        return _Subject(nodes, fleet.catalog)

    return with_cluster(settings, read)


def _this_host(settings: Settings, catalog: Catalog) -> FleetNode:
    from agent.host.answers import answer_questions
    from agent.host.facts import read_facts
    from agent.host.labels import report_for
    from agent.host.node import node_name_for, view_of_host

    facts = read_facts(settings, name_cpus=False)
    warn(each.message for each in facts.warnings)
    answers = answer_questions(questions_of(catalog.daemons), settings)
    report = msgspec.structs.replace(report_for(facts, settings.labels), answers=answers)
    return FleetNode(view_of_host(node_name_for(settings), facts, report))


def _select(nodes: list[FleetNode], names: Sequence[str]) -> list[FleetNode]:
    require_nodes(names, {node.name for node in nodes})
    return [node for node in nodes if not names or node.name in names]


def _resolve(name: str, subject: _Subject) -> PoolRef:
    catalog = subject.catalog
    # While some pools could not be read, a label alone does not show that its pool has no object.
    labelled = (
        ref
        for node in subject.nodes
        for ref in node.pools
        if not (catalog.gaps and ref.group in MEMBER_LABELS)
    )
    try:
        return resolve_pool(name, catalog.pool_refs, labelled)
    except NotFoundError as error:
        raise (UnknownError(catalog.gaps[0].message) if catalog.gaps else error) from None
