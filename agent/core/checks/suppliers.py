"""Whether a daemon brings to the host what a rule needs, as far as its containers' commands show.

This is a guess. It follows no condition in a script, and does not ask whether that command would succeed.
"""

import re
from collections.abc import Iterable, Iterator

from agent.core.checks.host_paths import HOST_PATHS_CHECK, HostPath, creator_of, possible_creators
from agent.core.checks.pod_affinity import POD_AFFINITY_CHECK
from agent.core.model.daemons import Daemon
from agent.core.model.invocations import Invocation
from agent.core.model.machine import Machine
from agent.core.model.questions import Topic
from agent.core.objects.lookup import Neighbours

# A package is seldom named after its program.
_NFS = "nfs-common|nfs-utils|nfs-client"
_PACKAGES = {"iscsiadm": "open-iscsi|iscsi-initiator-utils", "mount.nfs": _NFS, "mount.nfs4": _NFS}
# With one of these flags, modprobe removes a module or only shows what it would do.
_LOADS = r"\b(?:modprobe|insmod)\b(?!.*\s(?:-[a-z]*[rnDR][a-z]*|--remove|--dry-run|--show\S*)(?!\S))"
_INSTALLS = r"\b(?:install|cp|apk add)\b"
# Users of iscsiadm run it wherever they find this server, which may be in a container.
_SERVES_ISCSI = r"(?:^\0|\0-c\0|[;&\n] *|\bexec |-- )(?:[\w/]*/)?iscsid(?![\w.-])"
_BROUGHT = (Topic.MODULE, Topic.SYSCTL, Topic.PROGRAM)


def supplier_of(question: str, daemon: Daemon, neighbours: Neighbours, node: Machine) -> Daemon | None:
    """The daemon itself counts, for an init container may load the module that it needs."""
    topic, _, subject = question.partition(":")
    if topic == Topic.PATH:
        return creator_of(HostPath(subject, ""), daemon, neighbours, node)
    if _bringing(question, [daemon]):
        return daemon
    others = (each for each in _bringing(question, neighbours.daemons) if each.ref != daemon.ref)
    return next((each for each in others if neighbours.would_run(each, node)), None)


def scripted_supplier(question: str, neighbours: Neighbours, node: Machine) -> Daemon | None:
    """One that may change the host with a script that nobody here has read."""
    able = neighbours.derived(_with_unread_scripts) if question.startswith(_BROUGHT) else ()
    return next((each for each in able if neighbours.would_run(each, node)), None)


def _with_unread_scripts(daemons: Iterable[Daemon]) -> list[Daemon]:
    return [each for each in daemons if any(one.runs_unread_script for one in each.invocations)]


def possible_suppliers(daemon: Daemon, questions: Iterable[str], neighbours: Neighbours) -> Iterator[Daemon]:
    """The daemons that might lift a refusal of this one, on some node. `questions` are its own."""
    mounted, terms = HOST_PATHS_CHECK.value_of(daemon), POD_AFFINITY_CHECK.value_of(daemon)
    yield from terms.companions if terms else ()
    for wanted in mounted.paths if mounted else ():
        yield from possible_creators(wanted, neighbours)
    for question in questions:
        topic, _, subject = question.partition(":")
        is_path = topic == Topic.PATH
        yield from (
            possible_creators(HostPath(subject, ""), neighbours)
            if is_path
            else _bringing(question, neighbours.daemons)
        )
        yield from neighbours.derived(_with_unread_scripts) if question.startswith(_BROUGHT) else ()


def packages_of(program: str) -> list[str]:
    return _PACKAGES[program].split("|") if program in _PACKAGES else []


def commands_that_bring(invocation: Invocation, questions: Iterable[str]) -> Iterator[str]:
    """The shortest commands that bring as much of what is asked as this container does."""
    forms = {
        Topic.MODULE.value: "modprobe {}",
        Topic.SYSCTL.value: "sysctl {}=",
        Topic.PROGRAM.value: "install {}",
    }
    for topic, _, subject in (each.partition(":") for each in questions):
        if topic in forms and _brings(invocation, topic, subject):
            yield forms[topic].format(subject)


def _bringing(question: str, daemons: Iterable[Daemon]) -> list[Daemon]:
    topic, _, subject = question.partition(":")
    if topic not in _BROUGHT:
        return []
    return [each for each in daemons if any(_brings(one, topic, subject) for one in each.invocations)]


def _brings(invocation: Invocation, topic: str, subject: str) -> bool:
    if topic == Topic.MODULE:
        return _runs(invocation, _LOADS, rf"\b{subject.replace('_', '[-_]')}\b")
    if topic == Topic.SYSCTL:
        name = "[./]".join(re.split("[./]", subject))
        return bool(re.search(rf"\b{name}\s*=|(>|tee)\s*\S*/sys/{name}\b", invocation.arguments))
    if subject == "iscsiadm" and re.search(_SERVES_ISCSI, invocation.arguments):
        return True
    names = "|".join(filter(None, (re.escape(subject), _PACKAGES.get(subject))))
    # A folder of that name is not the program.
    return _runs(invocation, _INSTALLS, rf"(?:{names})(?![\w.-]*/)")


def _runs(invocation: Invocation, verb: str, name: str) -> bool:
    """Whether one of the script's commands has the pattern `verb`, and after it the pattern `name`."""
    if not re.search(name, invocation.arguments + invocation.environment):
        return False
    script = re.sub(
        r"\$(?:\{(\w+)\}|\((\w+)\)|(\w+))",
        lambda found: invocation.variable("".join(found.groups(""))) or found[0],
        re.sub(r"\0|\\\n", " ", invocation.arguments),
    )
    for command in re.split(r"[;&|\n]", script):
        if found := re.search(verb, command):
            operands = command[found.end() :]
            # A loop or a pipe takes its names from elsewhere in the script.
            is_indirect = "$" in operands or "xargs" in command
            if re.search(name, script if is_indirect else operands):
                return True
    return False
