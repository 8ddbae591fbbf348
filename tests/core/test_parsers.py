import contextlib
import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.core.model.addresses import Addresses, read_report
from agent.core.model.names import is_label_value, to_label_value
from agent.core.model.quantity import format_amount, parse_millis
from agent.core.model.selectors import Requirement, format_selector, parse_selector

FACTORS = {
    "": 1,
    "n": Fraction(1, 10**9),
    "m": Fraction(1, 1000),
    "k": 1000,
    "G": 10**9,
    "E": 10**18,
    "Ki": 2**10,
    "Gi": 2**30,
    "e3": 1000,
    "E-2": Fraction(1, 100),
}


@given(st.integers(0, 10**9), st.text("0123456789", max_size=12), st.sampled_from(sorted(FACTORS)))
def test_a_quantity_is_exact_and_rounds_up(whole, fraction, suffix):
    number = f"{whole}.{fraction}" if fraction else str(whole)
    assert parse_millis(number + suffix) == math.ceil(Fraction(number) * FACTORS[suffix] * 1000)


@pytest.mark.parametrize(
    "text", ["", ".", "1K", "1MB", "1 Gi", "1e", "0x10", "1_000", "-1", "\u0661", "1e99999", "9" * 200]
)
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match=r"quantity|negative"):
        parse_millis(text)


@given(st.text("0123456789.+-eEKMGinmu _\u0663"))
def test_any_text_is_a_quantity_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        assert parse_millis(text) >= 0


@given(st.integers(0, 2**50), st.sampled_from([1, 1000, 2**10, 2**20, 10**9]))
def test_a_formatted_amount_reads_back(amount, unit):
    amount = amount % 2**30 * unit
    assert parse_millis(format_amount("memory", amount)) == amount * 1000
    assert parse_millis(format_amount("cpu", amount)) == amount


words = st.sampled_from(["a", "in", "notin", "b.c", "x-1", "9"])
keys = st.one_of(words, words.map("example.com/{}".format))
requirements = st.one_of(
    st.builds(
        Requirement,
        keys,
        st.sampled_from(["In", "NotIn"]),
        st.lists(words, min_size=1, max_size=3).map(tuple),
    ),
    st.builds(Requirement, keys, st.sampled_from(["Exists", "DoesNotExist"]), st.just(())),
    st.builds(Requirement, keys, st.sampled_from(["Gt", "Lt"]), st.tuples(st.integers(0, 2**62).map(str))),
)


@given(st.lists(requirements, max_size=4).map(tuple))
def test_a_formatted_selector_reads_back(selector):
    assert parse_selector(format_selector(selector)) == selector


@given(st.lists(st.sampled_from([*"ab1/,()=!<> \t", " in ", " notin ", "\u00e9"]), max_size=12).map("".join))
def test_any_text_is_a_selector_or_a_value_error(text):
    try:
        selector = parse_selector(text)
    except ValueError:
        return
    assert parse_selector(format_selector(selector)) == selector


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a>=4", "no >="),
        ("a=b,", "cannot read"),
        ("a>x", "integer"),
        ("a in (b", "cannot read"),
        ("a" * 5000, "longer"),
    ],
)
def test_a_bad_selector_names_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_selector(text)


@given(st.text(min_size=1, max_size=200))
def test_any_name_becomes_a_label_value(text):
    value = to_label_value(text)
    assert value and is_label_value(value) and to_label_value(value) == value


def test_a_report_is_put_in_canonical_form():
    assert read_report('{"ipv4": null, "ipv6": "2001:DB8:0::1", "later": 1}') == Addresses(
        None, "2001:db8::1"
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"ipv4": 1}',
        '{"ipv4": "::1"}',
        '{"ipv4": "169.254.0.1"}',
        '{"ipv4": "192.0.2.1; ls"}',
        "[" * 9999,
    ],
)
def test_a_malformed_report_is_refused(text):
    with pytest.raises(ValueError, match=r"is not|longer than"):
        read_report(text)
