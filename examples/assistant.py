"""A spoken assistant with two tools: `python examples/assistant.py [HOST:PORT]`. Ctrl-C ends."""

import json
import queue
import sys
import time
from typing import Any

import sounddevice

from corestage import Client, ReplyEnded, Respond, Speaker, TurnReport
from corestage_stages import Audio, Message, ToolCall, whole_calls

RATE = 24_000
SWITCH = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
TOOLS = [
    {"type": "function", "name": "light", "description": "Switch the light.", "parameters": SWITCH},
    {"type": "function", "name": "clock", "description": "Tell the time."},
]
inputs: queue.SimpleQueue[Any] = queue.SimpleQueue()
speaker = Speaker(RATE)


def run(call: ToolCall) -> str:
    if call.name == "light":
        return f"The light is {'on' if json.loads(call.arguments)['on'] else 'off'}."
    return time.strftime("It is %H:%M.")


def exchange(heard: Any, played: Any, *_: object) -> None:
    """One block of the sound card. With headphones, `hold=False` lets you interrupt."""
    for item in speaker.beside([Audio(heard[:, 0].copy(), RATE)], hold=True):
        inputs.put(item)
    samples = speaker.take(len(played))
    played[: len(samples), 0], played[len(samples) :] = samples, 0


with Client(*sys.argv[1:2]) as client, sounddevice.Stream(RATE, 480, channels=1, callback=exchange):
    pieces: list[ToolCall] = []
    for output in client.talk(iter(inputs.get, None), tools=TOOLS):
        speaker.give(output)
        match output.item:
            case ToolCall() as piece:
                pieces.append(piece)
            case ReplyEnded(reason):
                if reason == "tool_calls":
                    for call in whole_calls(pieces):
                        inputs.put(Message("tool", run(call), tool_call_id=call.id))
                    inputs.put(Respond())
                pieces.clear()
            case TurnReport(question, reply, error=error):
                for who, said in [("You", question), ("Assistant", reply), ("Error", error)]:
                    if said:
                        print(f"{who}: {said}")
