"""What the firmware says that this machine is: the device tree on boards, DMI on PCs and VMs."""

import msgspec

from agent.core import keys
from agent.host.probes.cpuinfo import CPUINFO_PROBE
from agent.host.probes.probe import Host, Probe, known
from agent.host.root import HostRoot

_DEVICE_TREES = ("proc/device-tree", "sys/firmware/devicetree/base")
_DMI_FOLDERS = ("sys/class/dmi/id", "sys/devices/virtual/dmi/id")
# All of these are readable without root.
_DMI_FIELDS = (
    "sys_vendor",
    "product_name",
    "product_version",
    "board_vendor",
    "board_name",
    "bios_vendor",
    "bios_version",
    "chassis_asset_tag",
)
_PLACEHOLDERS = frozenset(
    {
        "to be filled by o.e.m.",
        "default string",
        "system product name",
        "system manufacturer",
        "system name",
        "type1productconfigid",
        "n/a",
        "not specified",
        "not applicable",
        "none",
        "o.e.m.",
        "oem",
        "unknown",
    }
)


class Firmware(msgspec.Struct, frozen=True):
    model: str | None = None
    compatible: tuple[str, ...] = ()
    dmi: dict[str, str] = {}

    @property
    def is_present(self) -> bool:
        return bool(self.model or self.compatible or self.dmi)

    @property
    def board(self) -> str | None:
        if self.model:
            return self.model
        for vendor_field, name_field in (("sys_vendor", "product_name"), ("board_vendor", "board_name")):
            vendor, name = self.dmi.get(vendor_field, ""), self.dmi.get(name_field)
            if name:
                return name if name.lower().startswith(vendor.lower()) else f"{vendor} {name}"
        return None


def read_firmware(root: HostRoot) -> Firmware:
    def first(folders: tuple[str, ...], name: str) -> str:
        return next(filter(None, (root.text(f"{folder}/{name}") for folder in folders)), "")

    dmi = {name: " ".join(first(_DMI_FOLDERS, name).split()) for name in _DMI_FIELDS}
    return Firmware(
        model=" ".join(first(_DEVICE_TREES, "model").replace("\0", " ").split()) or None,
        compatible=tuple(filter(None, first(_DEVICE_TREES, "compatible").split("\0"))),
        dmi={name: value for name, value in dmi.items() if value and value.lower() not in _PLACEHOLDERS},
    )


def firmware_of(host: Host) -> Firmware:
    return host.result_of(BOARD_PROBE) or Firmware()


def board_of(host: Host) -> str | None:
    cpu = host.result_of(CPUINFO_PROBE)
    # Raspberry Pi kernels repeat the device tree's model in cpuinfo.
    return firmware_of(host).board or (cpu.fields.get("model") if cpu and cpu.family == "arm" else None)


BOARD_PROBE: Probe[Firmware] = Probe(
    "board",
    lambda host: read_firmware(host.root),
    facts=lambda _, host: {"board": board_of(host)},
    label_keys=(keys.BOARD,),
    labels=lambda facts: {} if "board" in facts["failedProbes"] else known({keys.BOARD: facts["board"]}),
    rows=lambda facts: {"board": facts["board"]},
    informs=(keys.BOARD, keys.PROVIDER, keys.SITE, keys.ACCELERATORS["nvidia"]),
)
