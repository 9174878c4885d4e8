"""The announcement, with a stand-in for the network."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from corestage.gateways.wyoming import discovery


@pytest.fixture
def network(monkeypatch):
    network = SimpleNamespace(services=[], interfaces=None, refuses=False)

    async def register(service, **_):
        network.services.append(service)

    @asynccontextmanager
    async def responder(interfaces):
        if network.refuses:
            raise OSError("port 5353 is taken")
        network.interfaces = interfaces
        yield SimpleNamespace(async_register_service=register)
        network.services = []

    monkeypatch.setattr(discovery, "AsyncZeroconf", responder)
    monkeypatch.setattr(discovery, "_MULTICAST_DNS", ("127.0.0.1", 5353))
    monkeypatch.setattr(discovery.socket, "gethostname", lambda: f"my_{'x' * 80}.example.com")
    return network


def announce(network, *address):
    async def run():
        async with discovery.announced(address):
            return network.services

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("host", "address"), [("127.0.0.5", "127.0.0.5"), ("0.0.0.0", "127.0.0.1"), ("::", "127.0.0.1")]
)
def test_one_address_is_announced_on_its_own_interface_and_then_withdrawn(network, host, address):
    (service,) = announce(network, host, 10300)
    assert service.name == f"corestage-my-{'x' * 37}-10300._wyoming._tcp.local."
    assert (service.parsed_addresses(), service.port) == ([address], 10300)
    assert (network.interfaces, network.services) == ([address], [])


def test_a_failure_is_only_logged(network, caplog):
    network.refuses = True
    assert announce(network, "127.0.0.1", 10300) == []
    assert "port 5353 is taken" in caplog.text
