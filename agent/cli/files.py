"""The options that say how manifests are read, and what a command says of those that it skipped."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

from agent.cli import options
from agent.cli.output import BAD_INPUT, EXIT_STATUS, say, warn
from agent.core.errors import InputError, UnknownError
from agent.core.results.reasons import Answer, all_of, name_some
from agent.inputs.manifests import Inventory, load, possible_patches
from agent.inputs.rules import Impact, Rules, Skip

Command = Callable[..., Any]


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
        click.option("--fetch-remote", is_flag=True, help="Let kustomize fetch remote bases."),
    ]
    if goes_on:
        help_ = "Leave out these paths below a folder, or these objects as KIND/NAME. May be repeated."
        declared.append(click.option("--exclude", metavar="PATTERN", multiple=True, help=help_))

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_rules(
            paths: tuple[str, ...],
            more_paths: tuple[str, ...],
            kustomizations: tuple[str, ...] = (),
            fetch_remote: bool = False,
            exclude: tuple[str, ...] = (),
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
            )
            return command(paths=paths, rules=rules, **others)

        return functools.reduce(lambda inner, option: option(inner), reversed(declared), with_rules)

    return decorate


def read(paths: Iterable[str], rules: Rules, namespace: str, *, built_in_profiles: bool = True) -> Inventory:
    files = load(paths, namespace=namespace, built_in_profiles=built_in_profiles, rules=rules)
    files.warnings += possible_patches(files)
    for folder in files.rendered:
        say(f"rendered {folder} with kustomize")
    # `apply` has the warnings in its report.
    warn(files.warnings if rules.goes_on else ())
    return files


def missed(*inputs: Inventory) -> list[Skip]:
    """The skips that leave the answer incomplete."""
    return [each for files in inputs for each in files.skipped if each.impact is not Impact.NONE]


def not_judged(skips: Sequence[Skip]) -> str:
    paths = name_some(dict.fromkeys(each.path for each in skips))
    return f"Not judged: what was skipped or not rendered in {paths}. Render or mend it, or use --exclude."


def nothing_to_judge(files: Inventory, complaint: str) -> Exception:
    skips = missed(files)
    is_unknown = files.manifests and skips and all(each.impact is Impact.UNJUDGED for each in skips)
    return (UnknownError if is_unknown else InputError)(
        f"{complaint}. {not_judged(skips)}" if skips else complaint
    )


def exit_status(answer: Answer, skips: Sequence[Skip]) -> int:
    """A yes for part of the files is no yes."""
    if any(each.impact is Impact.INVALID for each in skips):
        return BAD_INPUT
    return EXIT_STATUS[all_of((answer, Answer.UNKNOWN)) if skips else answer]
