import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.core.model.platforms import accepted_by, format_platforms, parse_platform, parse_platforms


@pytest.mark.parametrize(
    ("spelled", "canonical"),
    [
        ("linux/x86_64", "linux/amd64"),
        ("Linux/AMD64/v1", "linux/amd64"),
        ("linux/amd64/v3", "linux/amd64/v3"),
        ("linux/i386", "linux/386"),
        ("linux/aarch64", "linux/arm64"),
        ("linux/arm64/v8", "linux/arm64"),
        ("linux/arm64/8", "linux/arm64"),
        ("linux/arm", "linux/arm/v7"),
        ("linux/armhf", "linux/arm/v7"),
        ("linux/armel", "linux/arm/v6"),
        ("linux/arm/5", "linux/arm/v5"),
        (" linux/arm64,\n linux/amd64, linux/aarch64,", "linux/amd64,linux/arm64"),
    ],
)
def test_spellings_are_normalized_as_containerd_does(spelled, canonical):
    assert format_platforms(parse_platforms(spelled)) == canonical


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" , ", "lists no platform"),
        ("amd64", "is not os/architecture"),
        ("linux/amd64 linux/arm64", "is not os/architecture"),
        ("linux/amd46", "did you mean amd64"),
        ("linxu/amd64", "did you mean linux"),
        ("linux/arm/v9", "v5 to v8"),
        ("linux/amd64," * 400, "longer than 4096"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_list_names_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_platforms(text)


@pytest.mark.parametrize(
    ("node", "accepted"),
    [
        ("amd64", "amd64 386"),
        ("386", "386"),
        ("arm64", "arm64 arm/v8 arm/v7 arm/v6 arm/v5"),
        ("arm/v7", "arm/v7 arm/v6 arm/v5"),
        ("arm/v5", "arm/v5"),
        ("riscv64", "riscv64"),
    ],
)
def test_a_runtime_falls_back_downward_only(node, accepted):
    found = accepted_by(parse_platform(f"linux/{node}"))
    assert [str(each).removeprefix("linux/") for each in found] == accepted.split()


@given(st.sampled_from(["arm", "armhf", "amd64", "ARM64", "386"]), st.text("v.05678-_/ ", max_size=4))
def test_what_is_printed_reads_back_the_same(arch, variant):
    try:
        platforms = parse_platforms(f"linux/{arch}/{variant}".rstrip("/"))
    except ValueError:
        return
    assert parse_platforms(format_platforms(platforms)) == platforms
