"""LiveKit's speech, transcription and chat, with their default models and with older ones."""

import asyncio
import json
import sys

from livekit.agents import Agent, AgentSession, function_tool
from livekit.plugins import openai

asked = []


@function_tool
async def switch_light(on: bool) -> str:
    """Switch the kitchen's light."""
    asked.append(on)
    return "The light is purple now."


async def round_trip(tts, stt):
    audio = await tts.synthesize(sys.argv[1]).collect()
    (heard,) = (await stt.recognize(audio)).alternatives
    return [heard.text, heard.language]


async def main():
    heard = [
        await round_trip(openai.TTS(instructions="Be warm."), openai.STT(detect_language=True)),
        await round_trip(
            openai.TTS(model="tts-1", voice="en_US-ljspeech-medium"),
            openai.STT(model="whisper-1", use_realtime=False),
        ),
        await round_trip(openai.TTS(), openai.STT(model="gpt-transcribe", use_realtime=False)),
    ]
    llm = openai.LLM(temperature=0, max_completion_tokens=60)
    async with AgentSession(
        llm=llm, vad=None, turn_handling={"turn_detection": "manual"}
    ) as session:
        await session.start(Agent(instructions="Be brief.", tools=[switch_light]), record=False)
        await session.generate_reply(user_input="Switch on the light.", tool_choice="required")
        items = session.history.items
    said = [item.text_content for item in items if getattr(item, "role", "") == "assistant"]
    print(json.dumps({"heard": heard, "asked": asked, "said": said}))


asyncio.run(main())
