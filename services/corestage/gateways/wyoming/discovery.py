"""Announce the Wyoming port by multicast DNS, where Home Assistant looks for it."""

import logging
import re
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from ipaddress import ip_address
from typing import Any

import zeroconf
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

log = logging.getLogger(__name__)

_TYPE = "_wyoming._tcp.local."
_MULTICAST_DNS = ("224.0.0.251", 5353)


@asynccontextmanager
async def announced(listening_on: Sequence[Any]) -> AsyncIterator[None]:
    """For the length of the block, and only on the interface whose address is announced.

    A server that cannot announce itself is still of use, so a failure is only logged.
    """
    host, port = listening_on[:2]
    # Home Assistant knows a service by its name, so this must be the same at each start.
    machine = re.sub(r"[^A-Za-z\d-]", "-", socket.gethostname().partition(".")[0])[:40]
    name = f"corestage-{machine}-{port}"
    async with AsyncExitStack() as running:
        try:
            address = _local_address() if ip_address(host).is_unspecified else host
            responder = await running.enter_async_context(AsyncZeroconf(interfaces=[address]))
            service = AsyncServiceInfo(
                _TYPE, f"{name}.{_TYPE}", port, parsed_addresses=[address], server=f"{name}.local."
            )
            await responder.async_register_service(service, allow_name_change=True)
        except (OSError, RuntimeError, zeroconf.Error) as error:
            log.warning("cannot announce Wyoming, so add it to Home Assistant by hand: %r", error)
        else:
            log.info("announcing Wyoming at %s, port %d, as %s", address, port, name)
        yield


def _local_address() -> str:
    """Ours on the network that multicast goes to. Connecting a datagram socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect(_MULTICAST_DNS)
        return str(probe.getsockname()[0])
