"""What a link is for, and what speaks against an address, whatever else the host has."""

import ipaddress
from collections.abc import Iterable
from fnmatch import fnmatchcase

from agent.core.model.addresses import usable_address
from agent.host.network import netlink
from agent.host.network.netlink import Address, Link, Network
from agent.inputs.settings import AddressSettings

_VPN_KINDS = ("wireguard", "tun", "ovpn", "ovpn-dco", "xfrm", "vti", "vti6")

# What a user-mode NAT gives to every guest, with its gateway: each adapter of VirtualBox, the first of which
# is also QEMU's, then slirp4netns and Lima.
_NAT_GATEWAYS = {
    **{f"10.0.{adapter}.15": f"10.0.{adapter}.2" for adapter in range(2, 10)},
    "10.0.2.100": "10.0.2.2",
    "192.168.5.15": "192.168.5.2",
}


def nat_links(network: Network) -> frozenset[Link]:
    """The links on which every virtual machine has the same address, and none can reach another."""
    gateways = {
        route.link: route.gateway for route in network.routes if (route.family, route.prefix) == (4, 0)
    }
    return frozenset(
        each.link
        for each in network.addresses
        # A real network may have such an address too, but its gateway is then rarely the second one.
        if each.ip in _NAT_GATEWAYS
        and gateways.get(each.link.name, "10.0.2.2" if each.ip == "10.0.2.15" else None)
        == _NAT_GATEWAYS[each.ip]
    )


class Roles:
    """The links that are not the host's own way to the network."""

    def __init__(self, network: Network, settings: AddressSettings) -> None:
        # A VPN overrides the default route with two halves, and leaves the real one in place.
        half_routed = {route.link for route in network.routes if route.prefix == 1}
        half_routed -= {route.link for route in network.routes if route.prefix == 0}
        self._containers: dict[Link, str] = {}
        self._vpns: dict[Link, str] = {}
        for link in {address.link for address in network.addresses}:
            if _matches(link.name, settings.container_interfaces):
                self._containers[link] = (
                    f"container {'bridge' if link.kind == 'bridge' else 'link'} {link.name}"
                )
            if link.name in half_routed:
                self._vpns[link] = f"VPN link {link.name}, with a half-default route"
            elif link.kind in _VPN_KINDS or _matches(link.name, settings.vpn_interfaces):
                self._vpns[link] = f"VPN link {link.name}"

    def of(self, link: Link) -> str | None:
        return self._containers.get(link) or self._vpns.get(link)

    def is_container(self, link: Link) -> bool:
        return link in self._containers

    def is_vpn(self, link: Link) -> bool:
        return link in self._vpns


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def looks_floating(address: Address) -> bool:
    """keepalived and kube-vip add a host address, an alias or a secondary. A lease is the node's own."""
    secondary = bool(address.flags & netlink.SECONDARY_OR_TEMPORARY)
    if address.flags & netlink.DEPRECATED or ":" in address.label or (secondary and address.family == 6):
        return True
    is_static = bool(address.flags & netlink.PERMANENT)
    return is_static and (secondary or address.prefix == netlink.HOST_PREFIX[address.family])


def defect_of(address: Address, *, needs_carrier: bool = True) -> str | None:
    """Why nobody could reach the node there."""
    link = address.link.name
    if not usable_address(address.ip, address.family):
        is_link_local = ipaddress.ip_address(address.ip).is_link_local
        return f"link-local address on {link}" if is_link_local else f"not a unicast address, on {link}"
    if not address.link.is_up:
        return f"link {link} is down"
    if needs_carrier and not address.link.has_carrier:
        return f"link {link} has no carrier"
    if address.flags & netlink.DAD_FAILED:
        return f"tentative address on {link}, which another host also has"
    return f"tentative address on {link}" if address.flags & netlink.TENTATIVE else None
