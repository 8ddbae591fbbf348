"""The options that say how manifests are read, and what a command says of those that it skipped."""

import contextlib
import functools
import glob
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
from msgspec.structs import replace

from agent.cli import options
from agent.cli.output import BAD_INPUT, EXIT_STATUS, progress, say, warn
from agent.core.errors import InputError, UnknownError
from agent.core.results.reasons import Answer, all_of, count, name_some
from agent.inputs.manifests import Inventory, load, possible_patches
from agent.inputs.rules import Capabilities, Impact, Rules, Skip
from agent.inputs.settings import Settings

Command = Callable[..., Any]
_MAX_NAMED = 3


def reading_options(*, goes_on: bool, required: bool = False) -> Callable[[Command], Command]:
    """Gives the command its `paths`, and the `rules` to read them by."""
    declared = [
        options.files(),
        click.option(
            "-k",
            "--kustomize",
            "kustomizations",
            metavar="DIR",
            type=options.PATH,
            multiple=True,
            help="A folder for kustomize to render. May be repeated.",
        ),
        click.option("--fetch-remote", is_flag=True, help=f"Fetch remote {'charts and ' * goes_on}bases."),
    ]
    if goes_on:
        help_ = "Leave out these paths below a folder, or these objects as KIND/NAME. May be repeated."
        declared.append(click.option("--exclude", metavar="PATTERN", multiple=True, help=help_))
        declared += [
            click.option(
                "--destination",
                "destinations",
                metavar="NAME",
                multiple=True,
                help="Judge only the releases for this cluster: its name or server in Argo CD, "
                "its kubeConfig in Flux, or in-cluster. May be repeated.",
            ),
            click.option(
                "--kube-version", metavar="VERSION", help="For charts. Default: the cluster's or the Nodes'."
            ),
            click.option(
                "--api-versions",
                metavar="GROUP/VERSION",
                multiple=True,
                help="An API that charts may count on. May be repeated.",
            ),
        ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_rules(
            paths: tuple[str, ...],
            more_paths: tuple[str, ...],
            kustomizations: tuple[str, ...] = (),
            fetch_remote: bool = False,
            exclude: tuple[str, ...] = (),
            destinations: tuple[str, ...] = (),
            kube_version: str | None = None,
            api_versions: tuple[str, ...] = (),
            **others: object,
        ) -> Any:
            paths = options.all_paths(paths, more_paths)
            if required and not (paths or kustomizations):
                raise click.UsageError("Missing option '-f' / '--filename', or '-k'.")
            rules = Rules(
                may_run_kustomize=True,
                may_fetch=fetch_remote,
                refuses_empty=True,
                goes_on=goes_on,
                exclude=exclude,
                kustomizations=kustomizations,
                renders=goes_on,
                destinations=destinations,
                capabilities=Capabilities(kube_version or "", api_versions),
                progress=progress,
            )
            return command(paths=paths, rules=rules, **others)

        return functools.reduce(lambda inner, option: option(inner), reversed(declared), with_rules)

    return decorate


def read(
    paths: Iterable[str],
    rules: Rules,
    namespace: str,
    *,
    built_in_profiles: bool = True,
    quietly: bool = False,
) -> Inventory:
    files = load(paths, namespace=namespace, built_in_profiles=built_in_profiles, rules=rules)
    files.warnings += possible_patches(files)
    if quietly:
        return files
    for tool, noun, names in (
        ("kustomize", "kustomization", files.rendered),
        ("helm", "release", files.released),
    ):
        for name in names if len(names) <= _MAX_NAMED else [count(len(names), noun)]:
            say(f"rendered {name} with {tool}")
    # `apply` has the warnings in its report.
    warn(files.warnings if rules.goes_on else ())
    return files


def for_cluster(rules: Rules, settings: Settings) -> Rules:
    """So that charts are rendered for this cluster's version and APIs."""
    # Imported here, so that checking files loads no HTTP client.
    from agent.cli.cluster import with_cluster
    from agent.fleet.snapshot.capabilities import read_capabilities

    return replace(rules, ask_cluster=functools.cache(lambda: with_cluster(settings, read_capabilities)))


def for_base(rules: Rules, base: Inventory) -> Rules:
    """So that both ends of a change are rendered for one version."""
    from agent.inputs.rendering.renderer import capabilities_of

    return replace(rules, ask_cluster=lambda: capabilities_of(base.manifests, base.saved))


def without_checkouts(rules: Rules, paths: Iterable[str]) -> Rules:
    """A CI job often puts the checkout of the main branch inside that of the change."""

    def is_copy(folder: str) -> bool:
        names = set(os.listdir(folder)) if os.path.isdir(folder) else set()
        return ".git" in names or bool(names and names & set(os.listdir(os.path.dirname(folder))))

    with contextlib.suppress(OSError):
        copies = map(glob.escape, filter(is_copy, map(os.path.abspath, paths)))
        return replace(rules, exclude=(*rules.exclude, *copies))
    return rules


def missed(*inputs: Inventory) -> list[Skip]:
    """The skips that leave the answer incomplete."""
    return [each for files in inputs for each in files.skipped if each.impact is not Impact.NONE]


def newly_missed(files: Inventory, earlier: Inventory | None) -> list[Skip]:
    """What was skipped before the change too has brought nothing that could now count as deleted."""

    def key(skip: Skip) -> tuple[str, ...]:
        return skip.kind, skip.name or os.path.basename(skip.path)

    skips = missed(files)
    added = Counter(map(key, skips)) - Counter(map(key, missed(earlier) if earlier else ()))
    return [each for each in skips if key(each) in added]


def not_judged(skips: Sequence[Skip]) -> str:
    paths = name_some(dict.fromkeys(each.path for each in skips))
    return f"Not judged: what was skipped or not rendered in {paths}. Render or mend it, or use --exclude."


def nothing_to_judge(files: Inventory, complaint: str) -> Exception:
    skips, complaint = missed(files), "nothing is left to judge" if files.rivals else complaint
    is_unknown = (
        (files.manifests or files.rivals) and skips and all(each.impact is Impact.UNJUDGED for each in skips)
    )
    return (UnknownError if is_unknown else InputError)(
        f"{complaint}. {not_judged(skips)}" if skips else complaint
    )


def exit_status(answer: Answer, skips: Sequence[Skip]) -> int:
    """A yes for part of the files is no yes."""
    if any(each.impact is Impact.INVALID for each in skips):
        return BAD_INPUT
    return EXIT_STATUS[all_of((answer, Answer.UNKNOWN)) if skips else answer]
