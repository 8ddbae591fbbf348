"""Memory, boards, accelerators, the OS and the cloud."""

import gzip
import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from agent.core.model.names import is_label_value
from agent.host.facts import read_facts
from agent.inputs.settings import Settings

DMI = "sys/class/dmi/id"
TREE = "sys/firmware/devicetree/base"
BOOT_ID = "proc/sys/kernel/random/boot_id"
NO_PROCESS = {"proc/self/maps": None, "proc/self/smaps": None}


def dmi(**fields):
    return {f"{DMI}/{name}": f"{value}\n" for name, value in fields.items()}


def pci(vendor, device, class_):
    fields = {"vendor": vendor, "device": device, "class": class_}
    return {f"sys/bus/pci/devices/0000:3b:00.0/{name}": f"0x{value}\n" for name, value in fields.items()}


def usb(vendor, product):
    return {"sys/bus/usb/devices/2-1/idVendor": vendor, "sys/bus/usb/devices/2-1/idProduct": product}


@pytest.mark.parametrize(
    ("host", "page_size", "va_bits"),
    [("cloud-vm", 4096, 48), ("raspberry-pi", 16384, 47), ("jetson", 4096, 39), ("pi-zero", 4096, 32)],
)
def test_page_size_and_address_bits_are_the_hosts(probe, host, page_size, va_bits):
    facts = probe(host)
    assert (facts.page_size, facts.va_bits) == (page_size, va_bits)


@pytest.mark.parametrize("path", ["proc/config.gz", "boot/config-4.9.337-tegra"])
def test_the_kernels_config_stands_in_for_a_process(probe, path):
    config = b"# CONFIG_ARM64_4K_PAGES is not set\nCONFIG_ARM64_64K_PAGES=y\nCONFIG_ARM64_VA_BITS=42\n"
    facts = probe("jetson", NO_PROCESS | {path: gzip.compress(config) if path.endswith("gz") else config})
    assert (facts.page_size, facts.va_bits) == (65536, 42)


def test_another_machines_page_size_and_address_bits_are_not_guessed(probe):
    facts = probe("raspberry-pi", NO_PROCESS)
    assert (facts.page_size, facts.va_bits, facts.warnings) == (None, None, ())


def test_on_the_same_kernel_the_agents_own_process_tells(probe):
    facts = probe("raspberry-pi", NO_PROCESS | {BOOT_ID: Path("/", BOOT_ID).read_text()})
    assert facts.page_size == os.sysconf("SC_PAGE_SIZE") and facts.va_bits >= 39


def test_on_the_same_kernel_the_agents_own_cgroups_tell(probe):
    assert probe().cgroups is None
    assert probe(files={BOOT_ID: Path("/", BOOT_ID).read_text()}).cgroups == read_facts(Settings()).cgroups


@pytest.mark.parametrize(("flag", "bits"), [("la57", 57), ("", 48)])
def test_57_address_bits_count_only_where_the_kernel_uses_them(probe, flag, bits):
    cpuinfo = f"processor : 0\nflags : lm {flag}\naddress sizes : 52 bits physical, 57 bits virtual\n"
    assert probe("cloud-vm", {"proc/cpuinfo": cpuinfo}).va_bits == bits


@pytest.mark.parametrize(
    ("files", "board"),
    [
        ({f"{TREE}/model": "Radxa ROCK 5B\0"}, "Radxa ROCK 5B"),
        (dmi(sys_vendor="Dell Inc.", product_name="PowerEdge  R650 "), "Dell Inc. PowerEdge R650"),
        (dmi(sys_vendor="HP", product_name="HP t630"), "HP t630"),
        (
            dmi(product_name="To Be Filled By O.E.M.", board_vendor="ASRock", board_name="N100M"),
            "ASRock N100M",
        ),
        (
            {"proc/cpuinfo": "processor : 0\nCPU implementer : 0x41\nModel : Raspberry Pi 400\n"},
            "Raspberry Pi 400",
        ),
    ],
)
def test_a_board_is_named_and_is_at_the_edge(probe, files, board):
    facts = probe(files=files)
    assert (facts.board, facts.site, facts.provider) == (board, "edge", None)


def test_any_board_or_stack_name_becomes_a_label_value(probe, labels):
    facts = probe("jetson")

    @settings(max_examples=200)
    @given(st.text(min_size=1, max_size=80) | st.text("-_. a", min_size=1, max_size=80))
    def check(name):
        found = labels(replace(facts, board=name, stack=name))
        assert found["board"] == found["stack"] != "" and is_label_value(found["board"])

    check()


def test_a_tegra_is_an_nvidia_accelerator_and_its_pci_bridge_is_not(probe, labels):
    facts = probe("jetson")
    assert [(each.bus, each.device) for each in facts.accelerators] == [("soc", "tegra210")]
    assert labels(facts)["accelerator.nvidia"] == "true"


@pytest.mark.parametrize(
    ("files", "vendors"),
    [
        (pci("10de", "20b5", "030200"), ["nvidia"]),
        (pci("1002", "74a1", "120000"), ["amd"]),
        (pci("8086", "56c0", "038000"), ["intel"]),
        (pci("1ac1", "089a", "0880ff"), ["coral"]),
        (pci("1e60", "2864", "0b4000"), ["hailo"]),
        (usb("1a6e", "089a"), ["coral"]),
        (usb("18d1", "9302"), ["coral"]),
        (pci("10de", "10f0", "040300"), []),
        (pci("8086", "1533", "020000"), []),
        (pci("1002", "515e", "030000"), []),
        (usb("18d1", "4ee7"), []),
    ],
)
def test_accelerators_are_told_from_their_vendors_other_chips(probe, files, vendors):
    assert [each.vendor for each in probe("raspberry-pi", files).accelerators] == vendors


def test_an_accelerator_is_ruled_out_only_where_its_buses_were_seen(probe, labels):
    assert not any(name.startswith("accelerator") for name in labels(probe("pi-zero")))
    found = labels(probe("cloud-vm"))
    assert found["accelerator.nvidia"] is None and "accelerator.coral" not in found


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"sys/fs/cgroup/cgroup.controllers": "cpuset cpu io pids\n"}, (2, False)),
        ({"sys/fs/cgroup/cgroup.controllers": "", "proc/cgroups": ""}, None),
        ({"sys/fs/cgroup/cgroup.controllers": "cpu memory\n", "proc/cgroups": "cpu\t0\t9\t1\n"}, (2, True)),
        ({"proc/cgroups": "cpu\t2\t9\t1\nmemory\t0\t9\t0\n"}, (1, False)),
        ({"proc/cgroups": "cpu\t2\t9\t1\n"}, (1, False)),
        ({"proc/cgroups": "cpu\t2\t9\t1\nmemory\t3\t9\t1\n"}, (1, True)),
        ({"proc/cgroups": "cpu\t0\t9\t1\n", "proc/sys/kernel/osrelease": "6.12.25+rpt"}, None),
    ],
)
def test_a_missing_memory_cgroup_warns_whatever_the_boot_file_says(probe, files, expected):
    facts = probe(files=files | {"boot/firmware/cmdline.txt": "cgroup_enable=memory cgroup_memory=1"})
    assert (facts.cgroups and (facts.cgroups.version, facts.cgroups.memory_controller)) == expected
    assert [each.code for each in facts.warnings] == (
        ["NoMemoryCgroup"] if expected and not expected[1] else []
    )


def test_the_os_kernel_and_memory_are_read(probe):
    facts = probe("cloud-vm")
    assert (facts.os.id, facts.os.version, facts.kernel) == ("ubuntu", "24.04", "6.8.0-1021-aws")
    assert (facts.cpu.cores, facts.memory_bytes) == (4, 16069212 * 1024)


HYPER_V = dmi(sys_vendor="Microsoft Corporation", product_name="Virtual Machine")
QEMU = dmi(sys_vendor="QEMU", product_name="Standard PC (Q35 + ICH9, 2009)")


@pytest.mark.parametrize(
    ("files", "provider", "virtualization"),
    [
        (dmi(sys_vendor="Amazon EC2", product_name="c7g.large"), "aws", "kvm"),
        (dmi(sys_vendor="Amazon EC2", product_name="c7g.metal"), "aws", "none"),
        (dmi(sys_vendor="Xen", product_name="HVM domU", bios_version="4.11.amazon"), "aws", "xen"),
        (dmi(sys_vendor="Google", product_name="Google Compute Engine"), "gcp", "kvm"),
        (HYPER_V | dmi(chassis_asset_tag="7783-7084-3265-9085-8269-3286-77"), "azure", "hyperv"),
        (HYPER_V, None, "hyperv"),
        (dmi(sys_vendor="Google", product_name="Fizz"), None, None),
        (QEMU | {"run/cloud-init/cloud-id": "nocloud\n"}, None, "qemu"),
        (QEMU | {"run/cloud-init/cloud-id": "aws-china\n"}, "aws", "qemu"),
        (
            QEMU | {"run/cloud-init/instance-data.json": json.dumps({"v1": {"cloud_name": "gce"}})},
            "gcp",
            "qemu",
        ),
        (QEMU | {"var/lib/cloud/instance/datasource": "DataSourceOpenStackLocal: x"}, "openstack", "qemu"),
    ],
)
def test_the_provider_comes_from_local_files(probe, files, provider, virtualization):
    facts = probe(files=files)
    assert (facts.provider, facts.virtualization) == (provider, virtualization)
    assert facts.site == ("cloud" if provider else "edge")


def test_the_config_sets_site_and_stack(probe):
    facts = probe("cloud-vm", site="edge", stack="lab")
    assert (facts.site, facts.stack, facts.provider) == ("edge", "lab", "aws")


@pytest.mark.parametrize(
    ("content", "stack"),
    [
        ("STACK=old\nSTACK=new\n# STACK=newer\nOTHER_STACK=x", "new"),
        ("STACK=old\nSTACK= # unset for now", None),
        ("export STACK='prod eu' # note", "prod eu"),
        ('  STACK = "a \\"b\\" $HOME"', 'a "b" $HOME'),
        ("STACK=a#b # note", "a#b"),
        ("\ufeffSTACK=prod\r\n", "prod"),
        ("STACK=prod\r\n".encode("utf-16"), "prod"),
        ("# für später\nSTACK=prod\n".encode("latin-1"), "prod"),
    ],
)
def test_the_last_assignment_names_the_stack(probe, content, stack):
    facts = probe(
        files={"etc/environment": content}, environment_file="/etc/environment", stack_variable="STACK"
    )
    assert (facts.stack, facts.warnings) == (stack, ())
