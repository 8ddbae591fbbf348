"""The Machine document: a machine that is not in the cluster, as captured or as someone describes it."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from agent.core import keys
from agent.core.errors import FieldError, closest, did_you_mean, quote, require_choice
from agent.core.model import shape
from agent.core.model.fact_values import ARCH_LABELS, require_machine_label
from agent.core.model.machine import HostFindings, Machine, machine_of
from agent.core.model.names import require_name, to_label_value
from agent.core.model.quantity import Quantity, parse_resource_list
from agent.core.model.questions import HIDDEN, NO, UNREADABLE, YES, ModuleState, PathState, Propagation, Topic
from agent.core.model.saved_answers import answers_from
from agent.core.model.taints import require_valid_taints
from agent.core.model.wire import Json, Metadata, Node, NodeInfo, NodeSpec, NodeStatus, Taint, Wire
from agent.core.objects.kind import Kind

FORMAT_VERSION = 1
SIZES = ("cpu", "memory", "pods", "ephemeral-storage")
# The other topics are answered with a value.
_WORDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((Topic.BTF, Topic.CONFIG, Topic.PROGRAM, Topic.SECURITY_MODULE), (YES, NO)),
    Topic.MODULE: tuple(ModuleState),
    Topic.PATH: tuple(PathState),
    Topic.PROPAGATION: tuple(Propagation),
}
# What people write for an answer: the words of any topic, a boolean, or a kernel config's letter.
_LIKELY_WORDS = {"true", "false", "y", "m", "n"}.union(*_WORDS.values())


class MachineSpec(Wire, frozen=True):
    NOUN = "Machine"
    version: int = FORMAT_VERSION
    description: str = ""
    operating_system: str = ""
    sources: tuple[str, ...] = ()
    # Whether it was read from a running host. Otherwise it is an outline.
    measured: bool = False
    kernel: str = ""
    allocatable: dict[str, Quantity] = {}
    taints: tuple[Taint, ...] = ()
    # The pool that its agent's config asks for.
    pool: str | None = None
    unread_labels: tuple[str, ...] = ()
    lacking_cpu_flags: tuple[str, ...] = ()
    emulates: tuple[str, ...] = ()
    answers: dict[str, str] = {}


class SavedMachine(Wire, frozen=True):
    IGNORED = "apiVersion kind"
    NOUN = "Machine"
    metadata: Metadata
    spec: MachineSpec = MachineSpec()

    def as_document(self) -> Json:
        data: Json = msgspec.to_builtins(self)
        spec = {"version": self.spec.version, **data.get("spec", {})}
        return {"apiVersion": MACHINE_KIND.api_version, "kind": MACHINE_KIND.name, **data, "spec": spec}

    def as_machine(self, questions: Iterable[str]) -> Machine:
        """With the labels that a kubelet would add, and with its answers to these questions."""
        spec, name, stated = self.spec, self.metadata.name, self.metadata.labels
        arch = stated.get(keys.KUBELET_ARCH) or stated.get(keys.ARCH)
        system = stated.get(keys.KUBELET_OS, "linux")
        labels = dict.fromkeys((keys.KUBELET_OS, f"beta.{keys.KUBELET_OS}"), system)
        labels |= dict.fromkeys(ARCH_LABELS, arch) if arch else {}
        labels |= {keys.KUBELET_HOSTNAME: to_label_value(name), **stated}
        info = NodeInfo(kernel_version=spec.kernel, os_image=spec.operating_system)
        status = NodeStatus(allocatable=spec.allocatable, node_info=info)
        findings = HostFindings(
            answers=answers_from(spec.answers, questions),
            failed_labels=frozenset(spec.unread_labels),
            lacking_flags=frozenset(spec.lacking_cpu_flags),
            unread_resources=tuple(each for each in SIZES if each not in spec.allocatable),
            emulated=spec.emulates,
        )
        machine = machine_of(Node(Metadata(name, labels=labels), NodeSpec(spec.taints), status), findings)
        if spec.measured:
            return machine
        unstated = machine.failed_labels | ({keys.BOARD, keys.SITE} - labels.keys())
        return replace(
            machine, allocatable=machine.allocatable or {}, failed_labels=unstated, is_outline=True
        )


def _parse(data: Json) -> SavedMachine:
    spec = data.get("spec")
    version = spec.get("version") if isinstance(spec, dict) else None
    if isinstance(version, int) and version != FORMAT_VERSION:
        advice = "; upgrade nodemuster" * (version > FORMAT_VERSION)
        raise FieldError(
            ("spec", "version"), f"is {version}; this release reads format {FORMAT_VERSION}{advice}"
        )
    saved = shape.read(data, SavedMachine)
    labels = saved.metadata.labels
    if not saved.metadata.name:
        raise FieldError(("metadata", "name"), "is missing")
    require_name(("metadata", "name"), saved.metadata.name)
    for key, value in labels.items():
        require_machine_label(("metadata", "labels", key), key, value)
    if keys.POOL in labels:
        raise FieldError(
            ("metadata", "labels", keys.POOL), "comes only with joining; use spec.pool to ask for one"
        )
    if labels.keys().isdisjoint((keys.KUBELET_ARCH, keys.ARCH)):
        raise FieldError(("metadata", "labels"), f"lacks {keys.KUBELET_ARCH}, which every node has")
    require_valid_taints(("spec", "taints"), saved.spec.taints)
    parse_resource_list(("spec", "allocatable"), saved.spec.allocatable)
    for name in saved.spec.allocatable:
        if not (name in SIZES or "/" in name or name.startswith("hugepages-")):
            raise FieldError(("spec", "allocatable", name), f"is not a resource{did_you_mean(name, SIZES)}")
    topics = list(map(str, Topic))
    for question, answer in saved.spec.answers.items():
        # A later release may ask about more and have more answers, so only a near miss is an error.
        topic = question.partition(":")[0]
        if topic not in topics and (hint := did_you_mean(topic, topics)):
            raise FieldError(("spec", "answers", question), f"asks about {quote(topic)}{hint}")
        words = (*_WORDS.get(topic, (answer,)), HIDDEN, UNREADABLE)
        if answer not in words and closest(answer, _LIKELY_WORDS, 0.8):
            require_choice(("spec", "answers", question), answer, words)
    return saved


MACHINE_KIND = Kind(keys.GROUP, "Machine", "machines", _parse, is_custom=True)
