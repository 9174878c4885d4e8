import asyncio
import ssl
import tomllib
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import httpx2
import openai
import pytest
import trustme
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from corestage import AsyncClient, Client, StageChanges
from corestage.deployment.config import ServerConfig
from corestage.gateways.grpc.models import ModelService
from corestage.wire.methods import request_type
from corestage.wire.security import Security
from corestage_stages import InvalidRequest, Unauthenticated, Unavailable
from tests.support.servers import (
    CORESTAGE,
    answers,
    corestage,
    free_port,
    running,
    serve,
    toy_config,
    wait_for,
)

KEY, OLD_KEY = "sesame-0123456789", "an-older-one"


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    (file := tmp_path_factory.mktemp("keys") / "keys").write_text(f"{KEY}\n")
    config = f'server.api_key_file = "{file}"\n' + toy_config()
    with serve(config, env={"CORESTAGE_API_KEY": OLD_KEY}) as server:
        yield server


def words(client):
    return len(list(client.speak("two words")))


@pytest.mark.parametrize("key", ["", "wrong", KEY[:-1], KEY + "0"])
def test_every_grpc_call_needs_the_key(locked, key):
    async def asynchronously():
        async with AsyncClient(locked.address, api_key=key) as client:
            return [audio async for audio in client.speak(["word "] * 100)]

    with Client(locked.address, api_key=key) as client:
        calls = [client.describe, client.status, client.jobs.list, lambda: words(client)]
        calls += [lambda: list(client.talk([])), lambda: client.jobs.submit("a"), client.models]
        calls += [client.reload, lambda: client.load("toy-two"), lambda: client.unload("toy")]
        for call in (*calls, lambda: asyncio.run(asynchronously())):
            with pytest.raises(Unauthenticated, match="API key"):
                call()
        assert client.ready()


def test_the_pages_routes_for_models_need_the_key_and_then_serve_any_address(locked):
    url, proxied = f"{locked.url}/playground/models", {"x-forwarded-for": "192.0.2.1"}
    assert httpx2.get(url).status_code == 401
    assert httpx2.post(f"{url}/unload", json={"model": "toy"}).status_code == 401
    keyed = proxied | {"authorization": f"Bearer {KEY}"}
    assert httpx2.post(f"{url}/load", json={"model": "toy"}, headers=keyed).status_code == 200


def test_a_reload_does_not_pretend_to_revoke_a_key(locked):
    file = Path(tomllib.loads(locked.config.read_text())["server"]["api_key_file"])
    with Client(locked.address, api_key=KEY) as client:
        assert client.reload() == StageChanges()
        file.write_text("a-newer-one\n")
        with pytest.raises(InvalidRequest, match="only a restart can change the API keys"):
            client.reload()


@pytest.mark.parametrize(
    ("peer", "allowed"),
    [
        ("ipv4:127.0.0.1:5000", True),
        ("ipv6:%5B::1%5D:5000", True),
        ("ipv6:%5B::ffff:127.0.0.1%5D:5000", True),
        ("ipv4:192.0.2.1:5000", False),
        ("ipv6:%5B2001:db8::1%5D:5000", False),
    ],
)
def test_without_a_key_only_loopback_changes_the_models_over_grpc(peer, allowed):
    lifecycle = AsyncMock(configured=SimpleNamespace(server=ServerConfig()))
    for change in (lifecycle.load, lifecycle.unload, lifecycle.reload):
        change.return_value = StageChanges()
    for method, handle in list(ModelService(lifecycle).handlers().items())[1:]:
        with nullcontext() if allowed else pytest.raises(Unauthenticated, match="from loopback"):
            asyncio.run(handle(request_type(method)(), SimpleNamespace(peer=lambda: peer)))
    assert len(lifecycle.mock_calls) == 3 * allowed


def test_any_of_the_keys_is_accepted_and_commands_read_theirs_from_the_environment(locked):
    with Client(locked.address, api_key=OLD_KEY) as client:
        assert words(client) == 2
    assert "needs an API key" in corestage("status", "--server", locked.address).stderr
    keyed = corestage("status", "--server", locked.address, env={"CORESTAGE_API_KEY": KEY})
    assert "the-vocoder" in keyed.stdout


def test_only_health_and_the_page_are_served_over_http_without_the_key(locked):
    with pytest.raises(openai.AuthenticationError):
        locked.openai.models.list()
    assert locked.openai.with_options(api_key=KEY).models.list().data
    for path in ("/metrics", "/v1/stages", "/v1/videos", "/playground/talk", "/nothing"):
        assert httpx2.get(locked.url + path).status_code == 401
    for path in ("/", "/health", "/playground/main.js"):
        assert httpx2.get(locked.url + path).status_code == 200
    url = f"ws://127.0.0.1:{locked.http_port}/playground/talk"
    with pytest.raises(InvalidStatus, match="401"):
        connect(url, subprotocols=["corestage", f"key.{b'wrong'.hex()}"])
    with connect(url, subprotocols=["corestage", f"key.{KEY.encode().hex()}"]) as page:
        assert "no pipeline can talk" in page.recv()


def test_a_key_file_may_be_saved_in_any_usual_way_but_not_empty(tmp_path):
    (file := tmp_path / "keys").write_bytes(b"\xef\xbb\xbf# ours\r\n one \r\n\r\ntwo")
    assert Security(api_key_file=str(file)).keys == ("one", "two")
    for content, cause in (("\n", "has no key"), ("s\xe9same", "printable ASCII")):
        file.write_text(content)
        with pytest.raises(InvalidRequest, match=cause):
            Security(api_key_file=str(file)).check_listener("127.0.0.1", False)


@pytest.mark.parametrize(
    "command", [["serve", "--host=0.0.0.0"], ["stage", "the-ar", "--listen=[::]:0"]]
)
def test_listening_beyond_loopback_without_a_key_needs_a_flag(tmp_path, command):
    (tmp_path / "c.toml").write_text(toy_config())
    result = corestage(*command, "--config", tmp_path / "c.toml")
    assert (result.returncode, "--allow-keyless" in result.stderr) == (1, True)


def test_tls_and_the_key_guard_both_front_doors_and_the_hop_between_hosts(tmp_path):
    issued = (authority := trustme.CA()).issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(trusted := str(tmp_path / "ca.pem"))
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    config = toy_config() + (
        f'[server]\ntls_certificate = "{tmp_path}/cert.pem"\ntls_key = "{tmp_path}/key.pem"\n'
        f'tls_authority = "{trusted}"'
    )
    (tmp_path / "c.toml").write_text(config)
    far, secret = f"127.0.0.1:{free_port()}", {"CORESTAGE_API_KEY": KEY}
    stage = [*CORESTAGE, "stage", "the-ar", "--config", tmp_path / "c.toml", "--listen", far]
    remote = {"wait": False, "flags": [f"--remote=the-ar={far}"]}
    with running(stage, **secret), serve(config, env=secret, **remote) as server:
        wait_for(lambda: answers(f"tls://{server.address}", tls_authority=trusted))
        with Client(f"tls://{server.address}", api_key=KEY, tls_authority=trusted) as client:
            assert words(client) == 2
        context = ssl.create_default_context(cafile=trusted)
        assert httpx2.get(f"https://127.0.0.1:{server.http_port}/health", verify=context).is_success
        for address in (server.address, f"tls://{server.address}", far):  # plain, or untrusted
            assert not answers(address)
        with (
            serve(config, **remote) as keyless,
            Client(f"tls://{keyless.address}", tls_authority=trusted) as client,
        ):
            wait_for(lambda: answers(f"tls://{keyless.address}", tls_authority=trusted) is False)
            wait_for(lambda: client.status()[0].state == "unreachable")
            with pytest.raises(Unavailable, match="needs an API key"):
                words(client)


def test_a_request_cannot_name_a_path_a_url_or_another_model(starter, tmp_path):
    client = starter.client
    for name in (str(tmp_path), "../../voice.onnx", starter.url, "openai/whisper-tiny"):
        for choice in ("model", "pipeline", "voice"):
            with pytest.raises(InvalidRequest, match="not found"):
                list(client.speak("Hello.", **{choice: name}))
        with pytest.raises(InvalidRequest, match="not found"):
            list(client.speak("Hello.", options={"piper.model": name}))
