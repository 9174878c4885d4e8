"""gRPC from clients that share no code with ours."""

import base64
import json
import re
from pathlib import Path

import pytest

from tests.support.programs import run

HERE = Path(__file__).parent


def grpcurl(server, method, *messages):
    sent = "".join(map(json.dumps, messages))
    output = run("grpcurl", "-plaintext", "-d", "@", server.address, method, input=sent)
    return json.loads("[" + re.sub(r"(?m)^}\n{", "},{", output) + "]")


def test_grpcurl_speaks_transcribes_and_chats_by_reflection(starter):
    service = "corestage.v1.OrchestratorService"
    assert grpcurl(starter, "grpc.health.v1.Health/Check", {}) == [{"status": "SERVING"}]
    assert len(grpcurl(starter, f"{service}/Describe", {})[0]["stages"]) == 4
    question = {"text": "Please tell me what the capital of France is called."}
    speech = grpcurl(
        starter, f"{service}/Speak", {"start": {"params": {"seed": 0}}, "text": question}
    )
    audio = [{"audio": reply["audio"]} for reply in speech if "audio" in reply]
    assert sum(len(base64.b64decode(piece["audio"]["data"])) for piece in audio) > 44_100
    heard = grpcurl(starter, f"{service}/Transcribe", *audio)[-1]["segment"]["text"]
    greedy = {"params": {"options": {"temperature": "0"}}}
    replies = grpcurl(starter, f"{service}/Chat", {"start": greedy, "text": {"text": heard}})
    assert "Paris" in "".join(reply["text"]["text"] for reply in replies if "text" in reply)


@pytest.mark.slow  # it installs packages
def test_a_node_client_needs_only_the_protos(starter):
    run("npm", "ci", "--no-audit", "--no-fund", "--no-update-notifier", cwd=HERE)
    heard = run("node", HERE / "round_trip.js", starter.address, "Good morning, everyone.")
    assert "morning" in heard
