"""Whether this is a virtual machine, and whose."""

import re

from agent.host.probes.board import Firmware, firmware_of
from agent.host.probes.cpuinfo import CPUINFO_PROBE, CpuInfo
from agent.host.probes.probe import Probe
from agent.host.root import HostRoot

_HYPERVISORS = (
    ("vmware", "vmware"),
    ("virtualbox", "virtualbox"),
    ("parallels", "parallels"),
    ("microsoft corporation virtual machine", "hyperv"),
    ("xen", "xen"),
    ("kvm", "kvm"),
    ("qemu", "qemu"),
    ("dummy-virt", "qemu"),
    ("riscv-virtio", "qemu"),
    ("apple virtualization", "apple"),
    ("google compute engine", "kvm"),
    ("openstack", "kvm"),
)


def read_virtualization(root: HostRoot, firmware: Firmware, cpu: CpuInfo | None) -> str | None:
    """A hypervisor's name, `other` for an unnamed one, or `none`."""
    dmi = firmware.dmi
    said = " ".join(
        (
            root.text("sys/hypervisor/type") or "",
            dmi.get("sys_vendor", ""),
            dmi.get("product_name", ""),
            firmware.model or "",
            *firmware.compatible,
        )
    )
    for sign, name in _HYPERVISORS:
        if re.search(rf"\b{sign}\b", said.lower()):
            return name
    if dmi.get("sys_vendor") == "Amazon EC2":
        return "none" if ".metal" in dmi.get("product_name", "") else "kvm"
    if cpu and "hypervisor" in (cpu.shared_features or ()):
        return "other"
    # A hypervisor can hide that flag, and other CPUs have none, so firmware must also name a real machine.
    return "none" if firmware.model or (dmi and cpu and cpu.family == "x86") else None


VIRTUALIZATION_PROBE = Probe[str](
    "virtualization",
    lambda host: read_virtualization(host.root, firmware_of(host), host.result_of(CPUINFO_PROBE)),
    facts=lambda name, _: {"virtualization": name},
    rows=lambda facts: {"virtualization": facts["virtualization"]},
)
