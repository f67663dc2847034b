"""Which addresses a fetch may connect to."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any

Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Python counts some of these as global, and which ones depends on its version.
_SPECIAL = (IPv4Network("192.0.0.0/24"), IPv4Network("192.88.99.0/24"), IPv6Network("2001::/23"))


def is_public(text: str) -> bool:
    address = _carried(ip_address(text))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not (address.is_multicast or any(address in n for n in _SPECIAL))


def _carried(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 address stands for, if any."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


@dataclass
class AddressFilter:
    """Makes every socket of a fetch, so it sees the very address that is about to be connected to.

    No redirect, spelling of an address or second answer from DNS goes round it.
    """

    allowed: Sequence[Network] = ()
    refused: bool = False

    def admits(self, host: str) -> bool:
        try:
            return is_public(host) or any(ip_address(host) in each for each in self.allowed)
        except ValueError:
            return False

    def __call__(self, target: Any) -> socket.socket:
        family, kind, protocol, _, (host, *_) = target
        if not self.admits(host):
            self.refused = True
            raise PermissionError("not a public address")
        return socket.socket(family, kind, protocol)
