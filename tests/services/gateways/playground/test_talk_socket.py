import json

from websockets.sync.client import connect


def test_the_socket_takes_what_talk_takes(toys):
    with connect(f"ws://127.0.0.1:{toys.http_port}/playground/talk?rate=8000") as line:

        def until(kind, **sent):
            line.send(json.dumps(sent))
            while (event := json.loads(line.recv(60)))["type"] != kind:
                assert event["type"] != "error", event
            return event

        options = {"tools": '[{"name": "heard"}]', "turn_detection": "none", "max_tokens": 9}
        line.send(json.dumps({"type": "update", "options": options}))
        line.send(bytes(8000))
        assert until("turn_report", type="commit")["question"] == "heard it"
        call = until("tool_call", type="respond")
        result = {"role": "tool", "content": "done", "tool_call_id": call["id"]}
        until("turn_report", type="chat_message", **result)
        assert until("turn_report", type="respond")["reply"] == "chatter done"
        assert "no audio" in until("notice", type="commit")["text"]
        assert "malformed" in until("error", type="played")["error"]["message"]
