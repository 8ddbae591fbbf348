"""Links, addresses and default routes from the kernel, and notice of changes. pyroute2 would cost 11 MiB."""

import errno
import os
import socket
import struct
import sys
from collections.abc import Iterator

import msgspec

_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_LINK = struct.Struct("=BxHiII")
_ADDRESS = struct.Struct("=BBBBI")
_ROUTE = struct.Struct("=BBBBBBBBI")
_NEXT_HOP = struct.Struct("=HBBi")

_ERROR, _DONE = 2, 3
_GET_LINK, _GET_ADDRESS, _NEW_ROUTE, _DELETE_ROUTE, _GET_ROUTE = 18, 22, 24, 25, 26
_REQUEST_DUMP, _DUMP_INTERRUPTED = 0x301, 0x10
# Links, then the addresses and routes of both families.
_GROUPS = 0x1 | 0x10 | 0x40 | 0x100 | 0x400
_IFF_UP, _IFF_LOOPBACK, _IFF_LOWER_UP = 0x1, 0x8, 0x10000
_IFLA_IFNAME, _IFLA_LINKINFO, _IFLA_INFO_KIND = 3, 18, 1
_IFA_ADDRESS, _IFA_LOCAL, _IFA_LABEL, _IFA_FLAGS = 1, 2, 3, 8
_RTA_OIF, _RTA_GATEWAY, _RTA_PRIORITY, _RTA_PREFSRC, _RTA_MULTIPATH = 4, 5, 6, 7, 9
_MAIN_TABLE, _UNICAST, _LINK_SCOPE, _ETHERNET = 254, 1, 253, 1
_FAMILIES: dict[int, int] = {socket.AF_INET: 4, socket.AF_INET6: 6}
_DUMP_ATTEMPTS = 5
_BUFFER = 2**16

HOST_PREFIX = {4: 32, 6: 128}
# IFA_F_SECONDARY for IPv4 and IFA_F_TEMPORARY for IPv6 are one bit.
SECONDARY_OR_TEMPORARY, DAD_FAILED, DEPRECATED, TENTATIVE, PERMANENT = 0x01, 0x08, 0x20, 0x40, 0x80


class Link(msgspec.Struct, frozen=True):
    name: str
    kind: str = ""
    is_up: bool = True
    has_carrier: bool = True
    is_loopback: bool = False


class Address(msgspec.Struct, frozen=True):
    ip: str
    family: int
    prefix: int
    link: Link
    flags: int = PERMANENT
    # Differs from the link's name for an alias such as eth0:1.
    label: str = ""
    # False for the scopes host and link, which are not for other networks.
    is_routable: bool = True


class Route(msgspec.Struct, frozen=True):
    """A default route, or with a prefix of 1, half of one."""

    family: int
    link: str
    prefix: int = 0
    metric: int = 0
    gateway: str | None = None
    source: str | None = None


class Network(msgspec.Struct, frozen=True):
    links: tuple[Link, ...]
    addresses: tuple[Address, ...]
    routes: tuple[Route, ...]


def read_network() -> Network:
    """Blocking. Raises OSError."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(2)
        links = dict(filter(None, map(parse_link, _dump(kernel, _GET_LINK, _LINK.size))))
        addresses = (parse_address(body, links) for body in _dump(kernel, _GET_ADDRESS, _ADDRESS.size))
        found = tuple(filter(None, addresses))
        routes = tuple(
            route for body in _dump(kernel, _GET_ROUTE, _ROUTE.size) for route in parse_routes(body, links)
        )
    return Network(tuple(links.values()), found, routes)


def _dump(kernel: socket.socket, request: int, size: int) -> list[bytes]:
    for _ in range(_DUMP_ATTEMPTS):
        kernel.send(_HEADER.pack(_HEADER.size + size, request, _REQUEST_DUMP, 1, 0) + bytes(size))
        bodies, consistent, done = [], True, False
        while not done:
            for kind, flags, body in split_messages(kernel.recv(_BUFFER)):
                consistent = consistent and not flags & _DUMP_INTERRUPTED
                if kind == _ERROR:
                    number = -int.from_bytes(body[:4], sys.byteorder, signed=True)
                    raise OSError(number, os.strerror(number))
                done = done or kind == _DONE
                if kind != _DONE and _matters(kind, body):
                    bodies.append(body)
        if consistent:
            return bodies
    raise OSError(errno.EAGAIN, "the network kept changing while it was read")


def _matters(kind: int, body: bytes) -> bool:
    # A CNI adds a route for each node or pod. None of them bears on the choice.
    return kind not in (_NEW_ROUTE, _DELETE_ROUTE) or body[1:2] in (b"\0", b"\1")


def split_messages(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    offset = 0
    while offset + _HEADER.size <= len(data):
        length, kind, flags, _, _ = _HEADER.unpack_from(data, offset)
        if length < _HEADER.size:
            return
        yield kind, flags, data[offset + _HEADER.size : offset + length]
        offset += _aligned(length)


def _attributes(data: bytes, offset: int) -> dict[int, bytes]:
    found = {}
    while offset + _ATTRIBUTE.size <= len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, offset)
        if length < _ATTRIBUTE.size:
            break
        # The top two bits of the type are flags.
        found[kind & 0x3FFF] = data[offset + _ATTRIBUTE.size : offset + length]
        offset += _aligned(length)
    return found


def parse_link(body: bytes) -> tuple[int, Link] | None:
    if len(body) < _LINK.size:
        return None
    _, hardware, index, flags, _ = _LINK.unpack_from(body)
    attributes = _attributes(body, _LINK.size)
    kind = _text(_attributes(attributes.get(_IFLA_LINKINFO, b""), 0).get(_IFLA_INFO_KIND))
    return index, Link(
        name=_text(attributes.get(_IFLA_IFNAME)),
        # The kernel calls both `tun`, but a tap is often the uplink of a sandbox.
        kind="tap" if kind == "tun" and hardware == _ETHERNET else kind,
        is_up=bool(flags & _IFF_UP),
        has_carrier=bool(flags & _IFF_LOWER_UP),
        is_loopback=bool(flags & _IFF_LOOPBACK),
    )


def parse_address(body: bytes, links: dict[int, Link]) -> Address | None:
    if len(body) < _ADDRESS.size:
        return None
    family, prefix, flags, scope, index = _ADDRESS.unpack_from(body)
    attributes = _attributes(body, _ADDRESS.size)
    # On a point-to-point link, IFA_ADDRESS is the peer's.
    ip = _ip(family, attributes.get(_IFA_LOCAL) or attributes.get(_IFA_ADDRESS))
    if ip is None or index not in links or prefix > HOST_PREFIX[_FAMILIES[family]]:
        return None
    flags = _number(attributes.get(_IFA_FLAGS)) or flags
    label = _text(attributes.get(_IFA_LABEL))
    return Address(ip, _FAMILIES[family], prefix, links[index], flags, label, scope < _LINK_SCOPE)


def parse_routes(body: bytes, links: dict[int, Link]) -> Iterator[Route]:
    if len(body) < _ROUTE.size:
        return
    family, prefix, _, _, table, _, _, kind, _ = _ROUTE.unpack_from(body)
    if family not in _FAMILIES or table != _MAIN_TABLE or kind != _UNICAST or prefix > 1:
        return
    attributes = _attributes(body, _ROUTE.size)
    hops = [(_number(attributes.get(_RTA_OIF)), attributes), *_next_hops(attributes.get(_RTA_MULTIPATH, b""))]
    metric, source = _number(attributes.get(_RTA_PRIORITY)), _ip(family, attributes.get(_RTA_PREFSRC))
    for index, hop in hops:
        if index in links:
            yield Route(
                _FAMILIES[family],
                links[index].name,
                prefix,
                metric,
                _ip(family, hop.get(_RTA_GATEWAY)),
                source,
            )


def _next_hops(data: bytes) -> Iterator[tuple[int, dict[int, bytes]]]:
    offset = 0
    while offset + _NEXT_HOP.size <= len(data):
        length, _, _, index = _NEXT_HOP.unpack_from(data, offset)
        if length < _NEXT_HOP.size:
            return
        yield index, _attributes(data[offset : offset + length], _NEXT_HOP.size)
        offset += _aligned(length)


def _aligned(length: int) -> int:
    return (length + 3) & ~3


def _number(data: bytes | None) -> int:
    return int.from_bytes((data or b"")[:4], sys.byteorder)


def _text(data: bytes | None) -> str:
    return (data or b"").partition(b"\0")[0].decode(errors="replace")


def _ip(family: int, packed: bytes | None) -> str | None:
    if packed is None or len(packed) != {4: 4, 6: 16}.get(_FAMILIES.get(family, 0)):
        return None
    return socket.inet_ntop(family, packed)


def subscribe() -> socket.socket:
    """A non-blocking socket that becomes readable when the network changes."""
    events = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.NETLINK_ROUTE)
    try:
        events.bind((0, _GROUPS))
    except OSError:
        events.close()
        raise
    return events


def drain(events: socket.socket) -> bool:
    """Take a batch of pending events, and say whether to read the network again."""
    changed = False
    for _ in range(256):
        try:
            changed |= any(_matters(kind, body) for kind, _, body in split_messages(events.recv(_BUFFER)))
        except BlockingIOError:
            break
        except OSError:
            # ENOBUFS: events were lost, so anything may have changed.
            return True
    return changed
