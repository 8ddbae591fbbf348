"""The parsers, on messages built here. tests/system/test_addresses.py has the kernel's own."""

import ipaddress
import socket
import struct

from hypothesis import given
from hypothesis import strategies as st

from agent.host.network import netlink
from agent.host.network.address_choice import choose_addresses
from agent.host.network.netlink import Address, Link, Network, Route
from agent.inputs.settings import AddressSettings

LINKS = {1: Link("eth0"), 2: Link("wlan0")}
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
OIF, GATEWAY, PRIORITY, MULTIPATH = 4, 5, 6, 9


def attribute(kind, data):
    return struct.pack("=HH", 4 + len(data), kind) + data + bytes(-len(data) % 4)


def route_head(family=socket.AF_INET, prefix=0, table=254, kind=1):
    return struct.pack("=8BI", family, prefix, 0, 0, table, 0, 0, kind, 0)


def address_head(family, prefix, flags):
    return struct.pack("=4BI", family, prefix, flags, 0, 1)


VALUES = st.sampled_from([struct.pack("=I", 1), bytes(16), b"\xc0\0\2\1"]) | st.binary(max_size=24)
NOISE = st.lists(st.builds(attribute, st.integers(0, 20), VALUES) | st.binary(max_size=6)).map(b"".join)
FAMILY = st.sampled_from([*FAMILIES.values(), 0, 128])
ROUTES = st.builds(bytes.__add__, st.builds(route_head, FAMILY, st.integers(0, 2)), NOISE)
ADDRESSES = st.builds(
    bytes.__add__, st.builds(address_head, FAMILY, st.integers(0, 255), st.integers(0, 255)), NOISE
)


@given(st.ip_addresses(), st.integers(0, 2**32 - 1), st.binary(max_size=9), st.data())
def test_a_route_is_read_back_whatever_the_order_of_its_attributes(gateway, metric, unknown, data):
    attributes = [
        attribute(OIF, struct.pack("=I", 2)),
        attribute(GATEWAY, gateway.packed),
        attribute(PRIORITY, struct.pack("=I", metric)),
        attribute(99, unknown),
    ]
    body = route_head(FAMILIES[gateway.version]) + b"".join(data.draw(st.permutations(attributes)))
    (route,) = netlink.parse_routes(body, LINKS)
    assert (route.family, route.link, route.metric) == (gateway.version, "wlan0", metric)
    assert ipaddress.ip_address(route.gateway) == gateway


def test_a_multipath_route_is_one_route_for_each_hop():
    hops = (struct.pack("=HBBi", 16, 0, 0, n) + attribute(GATEWAY, bytes((10, 0, n, 1))) for n in (1, 2, 3))
    routes = netlink.parse_routes(route_head() + attribute(MULTIPATH, b"".join(hops)), LINKS)
    assert list(routes) == [Route(4, "eth0", gateway="10.0.1.1"), Route(4, "wlan0", gateway="10.0.2.1")]


@given(st.lists(ROUTES, max_size=3), st.lists(ADDRESSES, max_size=3), st.integers(0, 100))
def test_damaged_messages_never_break_the_choice(routes, addresses, cut):
    found = tuple(filter(None, (netlink.parse_address(body[:cut], LINKS) for body in addresses)))
    ways = tuple(route for body in routes for route in netlink.parse_routes(body[:cut], LINKS))
    facts = choose_addresses(Network(tuple(LINKS.values()), found, ways), AddressSettings())
    assert {facts.ipv4, facts.ipv6} <= {None, *(each.ip for each in found)}


@given(st.binary(max_size=80) | NOISE)
def test_any_bytes_split_into_messages_that_lie_within_them(data):
    bodies = [body for _, _, body in netlink.split_messages(data)]
    assert sum(len(body) + 16 for body in bodies) <= len(data)
    assert (netlink.parse_link(data) is None) == (len(data) < 16)


def test_thousands_of_service_addresses_do_not_crowd_out_the_other_reasons():
    ipvs, eth0, vpn = links = Link("kube-ipvs0", "dummy"), Link("eth0"), Link("mesh", "wireguard")
    services = (Address(f"10.96.{n // 250}.{n % 250 + 1}", 4, 32, ipvs) for n in range(5000))
    addresses = (*services, Address("192.0.2.5", 4, 24, eth0), Address("100.64.0.1", 4, 10, vpn))
    facts = choose_addresses(Network(links, addresses, (Route(4, "mesh"),)), AddressSettings())
    assert (facts.ipv4, len(facts.rejected)) == ("192.0.2.5", 64)
    assert "VPN link mesh" in {each.reason for each in facts.rejected}
