import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.host.probes.cpu import name_cores
from agent.host.probes.cpuinfo import parse_cpuinfo

ARCH = "proc/sys/kernel/arch"
# The kernel's machine; then the platform, cores, level, microarchitecture and one feature.
REAL_MACHINES = {
    "amazon-cortex_a72": ("aarch64", "arm64", 1, None, "cortex_a72", "crc32"),
    "amazon-neoverse_n1": ("aarch64", "arm64", 1, None, "neoverse_n1", "atomics"),
    "arm-A510-A710-A715-X3": ("aarch64", "arm64", 8, None, None, "bti"),
    "armv7": ("armv7l", "arm/v7", 2, None, None, "neon"),
    "asahi-m1": ("aarch64", "arm64", 1, None, "m1", "atomics"),
    "loongarch-loongson_3a5000_hv": ("loongarch64", "loong64", 4, None, None, "lasx"),
    "ppc-qemu": ("ppc", "ppc", 1, None, None, None),
    "rhel7-haswell": ("x86_64", "amd64", 1, 3, "haswell", "avx2"),
    "rhel7-ivybridge": ("x86_64", "amd64", 1, 2, "ivybridge", "avx"),
    "rhel8-power9": ("ppc64le", "ppc64le", 1, None, "power9le", "altivec"),
    "rhel9-neoverse_v2": ("aarch64", "arm64", 1, None, "neoverse_v2", "sve2"),
    "rocky8.5-zen4": ("x86_64", "amd64", 1, 4, "zen4", "avx512vl"),
    "rv64-visionfive2": ("riscv64", "riscv64", 4, None, "u74mc", "zba"),
    "s390-kvm": ("s390x", "s390x", 3, None, None, "zarch"),
    "scientific7-k10": ("x86_64", "amd64", 1, 1, "k10", "sse4a"),
    "sifive-u74mc": ("riscv64", "riscv64", 1, None, "u74mc", "c"),
    "spacemit-x60": ("riscv64", "riscv64", 1, None, "x60", "v"),
    "ubuntu24.04-alderlake": ("x86_64", "amd64", 1, 3, "alderlake", "avx_vnni"),
    "vbox-win": ("x86_64", "amd64", 2, 1, "core2", "ssse3"),
    "x86_64-dell_e4310": ("x86_64", "amd64", 4, 2, "westmere", "sse4_2"),
}
LEVEL_2 = "fpu cx8 cmov mmx fxsr sse sse2 lm pni ssse3 cx16 sse4_1 sse4_2 popcnt lahf_lm"


def arm_cores(*cores):
    return "".join(
        f"processor\t: {n}\nFeatures\t: {features}\nCPU implementer\t: 0x41\nCPU part\t: {part}\n\n"
        for n, (part, features) in enumerate(cores)
    )


@pytest.mark.parametrize("with_arch_file", [True, False], ids=["new-kernel", "old-kernel"])
@pytest.mark.parametrize("name", REAL_MACHINES)
def test_a_real_cpuinfo_alone_gives_sound_facts(shared_data, probe, name, with_arch_file):
    machine, platform, cores, level, microarchitecture, feature = REAL_MACHINES[name]
    text = (shared_data / "cpuinfo" / f"{name}.txt").read_text()
    facts = probe(files={"proc/cpuinfo": text, ARCH: machine if with_arch_file else None})
    if platform == "ppc64le" and not with_arch_file:
        # Its cpuinfo does not show the byte order.
        assert (facts.platform, facts.cpu.cores) == (None, cores)
        return
    assert (facts.platform, facts.emulated, facts.warnings) == (f"linux/{platform}", False, ())
    assert (facts.cpu.cores, facts.cpu.level, facts.cpu.microarchitecture) == (
        cores,
        level,
        microarchitecture,
    )
    assert feature in facts.cpu.features if feature else facts.cpu.features == ()
    assert (facts.board, facts.site, facts.accelerators, facts.memory_bytes) == (None,) * 4


def test_every_real_cpuinfo_is_listed(shared_data):
    assert {file.stem for file in (shared_data / "cpuinfo").glob("*.txt")} == REAL_MACHINES.keys()


@pytest.mark.parametrize(("dropped", "level"), [("sse4_2", 1), ("cx16", 1), ("sse4a", 2)])
def test_one_missing_flag_holds_the_level_down_and_is_named(probe, dropped, level):
    flags = f"{LEVEL_2} avx avx2".replace(dropped, "")
    cpu = probe("cloud-vm", {"proc/cpuinfo": f"processor : 0\nflags : {flags}\n"}).cpu
    for_level_3 = ("abm", "bmi1", "bmi2", "f16c", "fma", "movbe", "xsave")
    assert (cpu.level, cpu.missing_for_next_level) == (level, (dropped,) if level == 1 else for_level_3)


def test_unlike_cores_are_grouped_and_only_shared_features_count(probe, labels):
    big, little = ("0xd0b", "fp asimd atomics"), ("0xd03", "fp asimd")
    facts = probe("raspberry-pi", {"proc/cpuinfo": arm_cores(big, little, little, big, little)})
    groups = [(group.count, group.model, group.extra_features) for group in facts.cpu.groups]
    assert groups == [(2, "Cortex-A76", ("atomics",)), (3, "Cortex-A53", ())]
    assert facts.cpu.features == ("asimd", "fp") and labels(facts)["atomics"] == "false"


def test_the_32_bit_view_of_an_arm64_cpu_says_nothing_about_atomics(probe, labels):
    facts = probe("raspberry-pi", {"proc/cpuinfo": arm_cores(("0xd0b", "half thumb vfp neon"))})
    assert "atomics" not in labels(facts)


def test_without_archspec_only_the_name_is_unknown(probe, monkeypatch):
    monkeypatch.setitem(sys.modules, "archspec.cpu", None)
    facts = probe("cloud-vm")
    assert (facts.cpu.level, facts.cpu.microarchitecture, *facts.failed_probes) == (
        3,
        None,
        "microarchitecture",
    )


def test_a_power_cpu_with_an_mmu_line_is_not_risc_v():
    text = (
        "processor\t: 0\ncpu\t\t: POWER9 (raw), altivec supported\n\ntimebase\t: 512000000\nMMU\t\t: Radix\n"
    )
    assert (parse_cpuinfo(text).family, parse_cpuinfo(text).shared_features) == ("ppc", {"altivec"})


def test_a_risc_v_extension_without_its_underscore_is_not_spelled_out_as_letters():
    cpu = parse_cpuinfo("processor : 0\nhart : 0\nisa : rv64imafdczicsr_zba\n")
    assert cpu.shared_features == {*"imafdc", "zicsr", "zba"}


FIELDS = st.sampled_from(
    ["processor", "Processor", "flags", "Features", "isa", "hart", "cpu", "clock", "CPU part", "uarch"]
) | st.sampled_from(["CPU implementer", "vendor_id", "# processors", "bogomips per cpu", "model name"])
VALUES = st.sampled_from(["0", "²", "0x41", "lm", "rv64", "POWER9", "9" * 5000]) | st.text(max_size=8)


@given(st.lists(st.builds("{}\t: {}".format, FIELDS, VALUES) | st.text(max_size=8), max_size=12))
def test_any_text_parses_and_claims_no_feature_that_a_core_lacks(lines):
    cpu = parse_cpuinfo("\n".join(lines))
    for core, count in cpu.cores:
        assert count > 0 and (core.features is None or cpu.shared_features <= core.features)
    assert len(name_cores(cpu, None)) == len(cpu.cores)


@given(
    st.lists(st.sets(st.sampled_from(LEVEL_2.split()), min_size=1), min_size=1, max_size=6),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([":", "\t: ", "   :  "]),
)
def test_cores_and_shared_features_are_read_back_in_any_layout(cores, newline, colon):
    lines = (f"processor{colon}{n}{newline}flags{colon}{' '.join(flags)}" for n, flags in enumerate(cores))
    cpu = parse_cpuinfo(newline.join(lines))
    assert (sum(count for _, count in cpu.cores), cpu.shared_features) == (
        len(cores),
        set.intersection(*cores),
    )
