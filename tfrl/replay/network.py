"""Keeping other machines away from a Reverb server, which listens on every interface and asks for no password."""

import contextlib
import ipaddress
import os
import socket

import psutil

from tfrl.errors import TfrlError


def confine(port: int, interface: str = "lo") -> None:
    """Bind this process's listeners on `port` to one network device, and drop outsiders who were quicker."""
    listeners = [c for c in _connections(port) if c.status == psutil.CONN_LISTEN]
    try:
        if not listeners:
            raise OSError("its socket was not found")
        for listener in listeners:
            with socket.socket(fileno=os.dup(listener.fd)) as handle:
                handle.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
    except OSError as error:
        raise TfrlError(
            f"Cannot confine the replay server to the interface {interface} ({error}). That takes Linux 5.7."
        ) from error
    for connection in _connections(port):
        if connection.raddr and not _is_loopback(connection.raddr.ip):
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(connection.fd)) as handle:
                handle.shutdown(socket.SHUT_RDWR)


def address_of(interface: str) -> str:
    """Where this machine itself reaches a server that is confined to the interface."""
    known = {
        name: [a.address for a in found if a.family == socket.AF_INET] for name, found in psutil.net_if_addrs().items()
    }
    if not known.get(interface):
        usable = ", ".join(name for name, addresses in known.items() if addresses)
        raise TfrlError(f"This machine has no interface {interface!r} with an IPv4 address. It has {usable}.")
    return known[interface][0]


def check_free(port: int) -> None:
    """gRPC would share a port with another server, and each client would reach either one."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", port))
        except (OSError, OverflowError) as error:
            raise TfrlError(f"Port {port} cannot be used ({error}). Choose another --port.") from error


def bypass_proxies(host: str) -> None:
    """gRPC would send even local traffic through a proxy that the environment names."""
    variable = "no_grpc_proxy"
    hosts = os.environ.get(variable, os.environ.get("no_proxy", "")).split(",")
    os.environ[variable] = ",".join(sorted({*hosts, host} - {""}))


def _connections(port: int) -> list:
    return [c for c in psutil.Process().net_connections("tcp") if c.laddr.port == port]


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
