"""The choice of address, from a real kernel's view of a network namespace."""

import contextlib
import fcntl
import json
import struct
from pathlib import Path

import pytest

from agent.host.network.address_choice import choose_addresses
from agent.host.network.netlink import read_network
from agent.inputs.settings import AddressSettings
from tests.lab.agents import nodemuster
from tests.lab.networks import add_link, empty_network, ip
from tests.lab.waiting import wait_for

LEASE = "valid_lft 3600 preferred_lft 3600"
_TUNSETIFF, _IFF_TUN, _IFF_TAP = 0x400454CA, 1, 2


@pytest.fixture(autouse=True)
def network():
    with empty_network():
        yield


def choose(kubelet=(), after=None, **settings):
    return choose_addresses(read_network(), AddressSettings(**settings), kubelet, after and after.chosen)


def reasons(facts):
    return {each.address: each.reason for each in facts.rejected}


def uplink(name="eth0", address="192.0.2.5/24", metric=100, **options):
    far = add_link(name, address, **options)
    ip(f"route add default via {address.rpartition('.')[0]}.1 dev {name} metric {metric}")
    return far


@contextlib.contextmanager
def tunnel(name, address, mode=_IFF_TUN):
    with open("/dev/net/tun", "r+b", buffering=0) as device:
        fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", name.encode(), mode))
        ip(f"link set {name} up", f"address add {address} dev {name}")
        yield


class TestLinks:
    def test_facts_passes_over_container_bridges_and_says_why(self):
        add_link("docker0", "172.17.0.1/16", kind="bridge")
        add_link("br-1a2b", "172.18.0.1/16", kind="bridge")
        add_link("flannel.1", "10.244.0.0/32")
        add_link("cali0123456789a", "fe80::ecee:eeff:feee:eeee/64 nodad")
        uplink()
        found = json.loads(nodemuster("facts", "-o", "json").stdout)["addresses"]
        assert (found["ipv4"], found["ipv6"]) == ("192.0.2.5", None)
        assert found["rejected"] == [
            {"address": "172.17.0.1", "reason": "container bridge docker0"},
            {"address": "172.18.0.1", "reason": "container bridge br-1a2b"},
            {"address": "10.244.0.0", "reason": "container link flannel.1"},
        ]

    @pytest.mark.parametrize("name", ["br0", "br-lan", "br-ex", "vmbr0"])
    def test_a_lan_bridge_with_the_default_route_is_fine(self, name):
        add_link("eth1", "198.51.100.5/24")
        uplink(name, kind="bridge")
        assert choose().ipv4 == "192.0.2.5"

    def test_a_link_with_a_containers_name_is_fine_as_the_only_way_out(self):
        add_link("docker0", "172.17.0.1/16", kind="bridge")
        uplink("veth0")
        assert choose().ipv4 == "192.0.2.5"

    def test_a_vpn_is_chosen_only_by_the_config_or_the_kubelet(self):
        with tunnel("tailscale0", "100.64.0.7/32"):
            uplink()
            assert (choose().ipv4, reasons(choose())["100.64.0.7"]) == ("192.0.2.5", "VPN link tailscale0")
            assert choose(interface="tailscale0").ipv4 == choose(["100.64.0.7"]).ipv4 == "100.64.0.7"

    def test_half_default_routes_mark_a_vpn_of_any_name(self):
        add_link("office", "10.8.0.6/24", "fd08::6/64 nodad")
        add_link("eth0", "192.0.2.5/24")
        ip("route add 0.0.0.0/1 via 10.8.0.1", "route add 128.0.0.0/1 via 10.8.0.1")
        found = choose()
        assert (found.ipv4, found.ipv6) == ("192.0.2.5", None)
        assert reasons(found)["10.8.0.6"] == "VPN link office, with a half-default route"

    def test_a_tunnel_of_any_name_is_passed_over_even_with_the_only_default_route(self):
        add_link("eth0", "192.0.2.5/24")
        with tunnel("office", "10.8.0.6 peer 10.8.0.5"):
            ip("route add default dev office")
            assert (choose().ipv4, reasons(choose())["10.8.0.6"]) == ("192.0.2.5", "VPN link office")

    def test_a_tap_can_be_the_uplink(self):
        with tunnel("eth0", "10.0.2.100/24", _IFF_TAP):
            assert choose().ipv4 == "10.0.2.100"

    def test_the_name_lists_are_configuration(self, tmp_path):
        uplink("wg0", metric=1)
        uplink("mesh0", "198.51.100.5/24", metric=0)
        uplink("eth0", "203.0.113.5/24")
        (tmp_path / "config.yaml").write_text("addresses: {vpnInterfaces: ['mesh*']}")
        found = json.loads(nodemuster("facts", "--config", tmp_path / "config.yaml", "-o", "json").stdout)
        assert (choose().ipv4, found["addresses"]["ipv4"]) == ("198.51.100.5", "192.0.2.5")


class TestRoutes:
    def test_the_lowest_metric_wins_while_its_link_has_a_carrier(self):
        uplink("wlan0", "198.51.100.5/24", metric=600)
        far = uplink("eth0", metric=100)
        assert choose().ipv4 == "192.0.2.5"
        ip(f"link set {far} down")
        assert (choose().ipv4, reasons(choose())["192.0.2.5"]) == ("198.51.100.5", "link eth0 has no carrier")

    def test_other_tables_and_routes_to_nowhere_do_not_count(self):
        add_link("eth1", "198.51.100.5/24")
        uplink()
        tables = (f"route add default via 198.51.100.1 table {table}" for table in (100, 51820))
        ip(*tables, "route add blackhole default metric 1")
        assert choose().ipv4 == "192.0.2.5"

    @pytest.mark.parametrize(
        "commands",
        [
            ["route add default nexthop via 192.0.2.1 nexthop via 203.0.113.1"],
            ["nexthop add id 1 via 192.0.2.1 dev eth1", "route add default nhid 1"],
            ["route add 0.0.0.0/0 via inet6 fe80::1 dev eth1"],
        ],
        ids=["multipath", "nexthop-object", "ipv6-gateway"],
    )
    def test_every_form_of_default_route_counts(self, commands):
        for name, address in (("eth0", "198.51.100.5"), ("eth1", "192.0.2.5"), ("eth2", "203.0.113.5")):
            add_link(name, f"{address}/24")
        ip(*commands)
        assert choose().ipv4 == "192.0.2.5"

    def test_with_bgp_to_the_host_the_routes_source_on_loopback_is_the_address(self):
        add_link("eth0", "169.254.0.2/30")
        ip("address add 203.0.113.99/32 dev lo", "address add 192.0.2.5/32 dev lo")
        ip("route add default via 169.254.0.1 src 192.0.2.5")
        assert choose().ipv4 == "192.0.2.5"
        assert reasons(choose())["203.0.113.99"] == "floating address on the loopback link lo"

    def test_without_a_default_route_the_best_remaining_address_is_taken(self):
        add_link("docker0", "172.17.0.1/16", kind="bridge")
        add_link("cache0", "10.96.0.10/32")
        add_link("eth0", "169.254.7.7/16", "10.1.1.1/24 scope host", "192.0.2.5/24")
        assert choose().ipv4 == "192.0.2.5"
        assert reasons(choose())["169.254.7.7"] == "link-local address on eth0"

    def test_nothing_usable_is_no_address(self):
        add_link("docker0", "172.17.0.1/16", kind="bridge")
        assert (choose().ipv4, choose().ipv4_reason) == (None, "no usable IPv4 address")


class TestUnnumberedLinks:
    @pytest.mark.parametrize("route", ["via inet6 fe80::1 dev eth0", "via 169.254.0.1 dev eth0 onlink", None])
    def test_the_only_global_address_is_taken_from_loopback(self, route):
        add_link("eth0", "fe80::5/64 nodad")
        add_link("docker0", "172.17.0.1/16", kind="bridge")
        ip("address add 192.0.2.5/32 dev lo", "address add 2001:db8::5/128 dev lo nodad")
        if route:
            ip(f"route add 0.0.0.0/0 {route}")
        assert (choose().ipv4, choose().ipv6) == ("192.0.2.5", "2001:db8::5")

    @pytest.mark.parametrize("link", ["lo", "dummy0"])
    def test_it_outranks_a_link_with_no_default_route_and_a_later_address(self, link):
        add_link("eth0", "fe80::5/64 nodad")
        add_link("mgmt0", "198.51.100.5/24")
        add_link("dummy0")
        ip(f"address add 192.0.2.5/32 dev {link}", f"address add 203.0.113.99/32 dev {link}")
        ip("route add 0.0.0.0/0 via inet6 fe80::1 dev eth0")
        assert choose().ipv4 == "192.0.2.5"

    def test_a_service_address_on_loopback_never_replaces_a_links_own(self):
        far = uplink()
        ip("address add 203.0.113.99/32 dev lo")
        assert choose().ipv4 == "192.0.2.5"
        ip(f"link set {far} down")
        assert choose().ipv4 is None


class TestHypervisorNat:
    @pytest.mark.parametrize(("own", "gateway"), [("10.0.2.15", "10.0.2.2"), ("192.168.5.15", "192.168.5.2")])
    def test_a_second_link_is_preferred_and_otherwise_there_is_a_warning(self, own, gateway):
        add_link("eth0", f"{own}/24")
        ip(f"route add default via {gateway}")
        alone = choose()
        assert (alone.ipv4, [each.code for each in alone.warnings]) == (own, ["AddressShared"])
        add_link("eth1", "192.168.56.11/24")
        found = choose(after=alone)
        assert (found.ipv4, found.warnings) == ("192.168.56.11", ()) and "NAT link" in reasons(found)[own]
        by_kubelet = choose([own])
        assert by_kubelet.ipv4 == own and "--node-ip" in by_kubelet.warnings[0].message

    def test_the_same_address_on_a_real_network_is_fine(self):
        add_link("eth1", "192.168.56.11/24")
        uplink(address="10.0.2.15/24")
        assert (choose().ipv4, choose().warnings) == ("10.0.2.15", ())


class TestFloatingAddresses:
    @pytest.mark.parametrize(
        "floating",
        ["192.0.2.100/32", "192.0.2.100/24", "10.0.0.100/8 label eth0:vip", "10.0.0.100/8 preferred_lft 0"],
    )
    def test_one_beside_a_real_address_is_passed_over(self, floating):
        uplink()
        ip(f"address add {floating} dev eth0")
        assert choose().ipv4 == "192.0.2.5"
        assert list(reasons(choose()).values()) == ["floating address beside 192.0.2.5 on eth0"]

    @pytest.mark.parametrize("own", ["192.0.2.5/24", f"192.0.2.5/32 {LEASE}"])
    def test_one_that_came_first_gives_way_to_the_real_address(self, own):
        add_link("eth0", "192.0.2.100/32")
        alone = choose()
        ip(f"address add {own} dev eth0")
        assert (alone.ipv4, choose(after=alone).ipv4) == ("192.0.2.100", "192.0.2.5")

    def test_a_lease_that_comes_back_as_the_secondary_is_kept(self):
        add_link("eth0", f"192.0.2.5/24 {LEASE}")
        before = choose()
        ip("address flush dev eth0", "address add 192.0.2.100/24 dev eth0")
        ip(f"address add 192.0.2.5/24 dev eth0 {LEASE}")
        assert choose(after=before).ipv4 == "192.0.2.5"

    @pytest.mark.parametrize("address", ["192.0.2.5/32", "192.0.2.5 peer 203.0.113.1"])
    def test_a_lone_host_address_is_fine(self, address):
        add_link("eth1", "198.51.100.5/24")
        add_link("ppp0", address)
        ip("route add default via 203.0.113.1 dev ppp0 onlink")
        assert choose().ipv4 == "192.0.2.5"


class TestIpv6:
    def test_temporary_deprecated_tentative_and_link_local_are_passed_over(self):
        add_link("eth0", "fe80::5/64 nodad", "fd00::5/64 nodad", "2001:db8:1::5/64 nodad preferred_lft 0")
        settings = Path("/proc/sys/net/ipv6/conf/eth0")
        (settings / "use_tempaddr").write_text("2")
        (settings / "accept_dad").write_text("0")
        ip(
            f"address add 2001:db8:2::5/64 dev eth0 nodad mngtmpaddr {LEASE}",
            "route add ::/0 via fe80::1 dev eth0",
        )
        wait_for(lambda: "temporary address on eth0" in reasons(choose()).values(), "a temporary address")
        (settings / "accept_dad").write_text("1")
        (settings / "dad_transmits").write_text("1000")
        ip("address add 2001:db8:3::5/64 dev eth0")
        found = choose()
        assert (found.ipv4, found.ipv6) == (None, "2001:db8:2::5")
        for address, reason in (
            ("2001:db8:1::5", "deprecated"),
            ("2001:db8:3::5", "tentative"),
            ("fe80::5", "link-local"),
            ("fd00::5", "ranks higher"),
        ):
            assert reason in reasons(found)[address]

    def test_a_leased_host_address_is_fine_and_a_static_one_beside_it_floats(self):
        add_link("eth0", "2001:db8::100/128 nodad", f"2001:db8::5/128 nodad {LEASE}")
        assert choose().ipv6 == "2001:db8::5" and "floating" in reasons(choose())["2001:db8::100"]

    def test_without_a_route_the_oldest_address_on_the_ipv4_uplink_is_taken(self):
        add_link("storage0", "2001:db8:9::5/64 nodad")
        uplink()
        ip("address add 2001:db8:2::5/64 dev eth0 nodad", "address add 2001:db8:1::5/64 dev eth0 nodad")
        assert choose().ipv6 == "2001:db8:2::5"


class TestStability:
    @pytest.mark.parametrize("name", ["nodelocaldns", "cache0"])
    def test_a_dns_cache_changes_nothing(self, name):
        add_link("eth0", "192.0.2.5/24")
        before = choose()
        add_link(name, "169.254.20.10/32", "10.96.0.10/32")
        assert choose(after=before).ipv4 == choose().ipv4 == "192.0.2.5"

    def test_the_choice_stays_until_it_stops_being_valid(self):
        uplink("wlan0", "198.51.100.5/24", metric=600)
        before = choose()
        uplink("eth0")
        kept = choose(after=before)
        assert kept.ipv4 == "198.51.100.5" and "kept while it stays valid" in kept.ipv4_reason
        ip("route delete default dev wlan0")
        assert choose(after=kept).ipv4 == "192.0.2.5"


class TestKubeletAndConfig:
    @pytest.fixture(autouse=True)
    def two_links(self, network):
        uplink()
        self.far = add_link("eth1", "198.51.100.5/24", "198.51.100.6/24 label eth1:b", "2001:db8::5/64 nodad")

    def test_the_kubelets_address_outranks_the_route_while_it_is_on_an_interface(self):
        kubelet = ["198.51.100.5", "198.51.100.77", "2001:DB8:0::5"]
        assert (choose(kubelet).ipv4, choose(kubelet).warnings) == ("198.51.100.5", ())
        ip(f"link set {self.far} down")
        assert choose(kubelet).ipv4 == "198.51.100.5"
        ip("address flush dev eth1")
        assert (choose(kubelet).ipv4, choose(kubelet).warnings[0].code) == ("192.0.2.5", "StaleInternalIP")

    @pytest.mark.parametrize(
        ("settings", "expected"),
        [
            ({"ipv4": "198.51.100.6"}, "198.51.100.6"),
            ({"ipv4": "198.51.100.6/24"}, "198.51.100.6"),
            ({"ipv4": "198.51.0.0/16"}, "198.51.100.5"),
            ({"ipv4": "eth1", "interface": "eth0"}, "198.51.100.5"),
            ({"interface": "eth[1-9]"}, "198.51.100.5"),
            ({"interface": "eth1:b"}, "198.51.100.6"),
        ],
    )
    def test_the_config_outranks_the_kubelet(self, settings, expected):
        found = choose(["192.0.2.5"], **settings)
        assert (found.ipv4, found.warnings) == (expected, ())

    @pytest.mark.parametrize(
        ("command", "said"),
        [
            ("link set eth1 down", "is down"),
            ("link set {far} down", "has no carrier"),
            ("address flush dev eth1", "has no usable IPv4 address"),
            ("link delete eth1", "does not exist"),
        ],
    )
    def test_a_configured_interface_never_falls_back(self, command, said):
        ip(command.format(far=self.far))
        found = choose(["192.0.2.5"], interface="eth1")
        assert (found.ipv4, [each.code for each in found.warnings]) == (None, ["AddressUnavailable"])
        assert f"the configured interface eth1 {said}" in found.warnings[0].message

    def test_a_configured_cidr_that_matches_nothing_never_falls_back(self):
        found = choose(ipv6="2001:db8:ffff::/48")
        assert (found.ipv4, found.ipv6, found.warnings[0].code) == ("192.0.2.5", None, "AddressUnavailable")
