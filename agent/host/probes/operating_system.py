"""The distribution, from os-release."""

import msgspec

from agent.host.assignments import read_assignments
from agent.host.probes.probe import Probe
from agent.host.root import HostRoot


class OperatingSystem(msgspec.Struct, frozen=True):
    id: str | None
    version: str | None
    name: str | None


def read_os(root: HostRoot) -> OperatingSystem | None:
    if root.is_image:
        return None
    release = read_assignments(root, "etc/os-release") or read_assignments(root, "usr/lib/os-release")
    return (
        OperatingSystem(release.get("ID"), release.get("VERSION_ID"), release.get("PRETTY_NAME"))
        if release
        else None
    )


OS_PROBE = Probe[OperatingSystem](
    "os",
    lambda host: read_os(host.root),
    facts=lambda system, _: {"os": system},
    rows=lambda facts: {"OS": facts["os"] and (facts["os"]["name"] or facts["os"]["id"])},
)
