"""A DaemonSet, reduced to the values that the checks took from it."""

from collections.abc import Mapping
from typing import Any

import msgspec

from agent.core.model.host_ports import HostPort
from agent.core.model.objects import Toleration
from agent.core.model.platforms import Platform
from agent.core.model.quantity import Resources
from agent.core.model.selectors import Selector, Term
from agent.core.results.reasons import FINE, Finding, Reason

DEFAULT_NAMESPACE = "default"


class Offer(msgspec.Struct, frozen=True, gc=False):
    """The platforms that something was built for, and who says so."""

    source: str
    platforms: tuple[Platform, ...]


class Daemon(msgspec.Struct, frozen=True, gc=False):
    namespace: str
    name: str
    uid: str = ""
    labels: Mapping[str, str] = {}
    # Set where the object could not be read; nothing below is then known.
    problem: Reason | None = None
    deleting: bool = False

    node_name: str = ""
    node_selector: Selector = ()
    # None means no required affinity, which matches every node.
    terms: tuple[Term, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()

    requests: Resources = {}
    host_ports: tuple[HostPort, ...] = ()
    runtime_class: str = ""
    runtime_selector: Selector = ()
    runtime_finding: Finding = FINE
    # Unrounded and without overhead, so that a RuntimeClass's can be added exactly.
    request_millis: Mapping[str, int] = {}

    # Pairs of a field and the OS that it names.
    operating_systems: tuple[tuple[str, str], ...] = ()
    images: tuple[str, ...] = ()
    offers: tuple[Offer, ...] = ()
    needs: Selector = ()
    # Why part of what the binary needs is not known.
    doubts: tuple[Reason, ...] = ()

    # By the check's name, for each check that applies and has no field of its own above.
    prepared: Mapping[str, Any] = {}

    @property
    def ref(self) -> str:
        return f"{self.namespace}/{self.name}"
