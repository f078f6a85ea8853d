"""Keeping other machines away from a Reverb server, which listens on every interface and asks for no password."""

import contextlib
import ipaddress
import os
import socket

import psutil

from tfrl.errors import TfrlError


def confine(port: int) -> None:
    """Bind this process's listeners on `port` to the loopback device, and drop outsiders who were quicker."""
    listeners = [c for c in _connections(port) if c.status == psutil.CONN_LISTEN]
    try:
        if not listeners:
            raise OSError("its socket was not found")
        for listener in listeners:
            with socket.socket(fileno=os.dup(listener.fd)) as handle:
                handle.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    except OSError as error:
        raise TfrlError(f"Cannot confine the replay server to this machine ({error}). That takes Linux 5.7.") from error
    for connection in _connections(port):
        if connection.raddr and not _is_loopback(connection.raddr.ip):
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(connection.fd)) as handle:
                handle.shutdown(socket.SHUT_RDWR)


def _connections(port: int) -> list:
    return [c for c in psutil.Process().net_connections("tcp") if c.laddr.port == port]


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
