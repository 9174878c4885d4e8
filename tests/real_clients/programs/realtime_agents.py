"""openai-agents' RealtimeRunner, or its streamed transcription."""

import asyncio
import sys

import numpy as np
from agents import function_tool
from agents.realtime import RealtimeAgent, RealtimeRunner
from agents.voice import OpenAISTTModel, StreamedAudioInput, STTModelSettings
from openai import AsyncOpenAI
from realtime_caller import RATE, SOCKET_URL, Caller

caller = Caller()


@function_tool
def light(on: bool) -> str:
    """Switch the light."""
    return caller.switch(on)


async def converse():
    async def follow():
        async for event in session:
            if event.type == "audio":
                caller.seconds += len(event.audio.data) / (2 * RATE)
            elif event.type == "error":
                caller.errors.append(event.error)
            elif event.type == "raw_model_event" and event.data.type.endswith("tion_completed"):
                caller.heard.append(event.data.transcript)

    runner = RealtimeRunner(RealtimeAgent("Assistant", instructions="Be brief.", tools=[light]))
    async with await runner.run(model_config={"url": SOCKET_URL}) as session:
        following = asyncio.create_task(follow())
        async for block in caller.conversation():
            await session.send_audio(block)
        following.cancel()


async def transcribe():
    async def speak():
        async for block in caller.dictation():
            await microphone.add_audio(np.frombuffer(block, np.int16))
        await microphone.add_audio(None)

    microphone, model = StreamedAudioInput(), OpenAISTTModel("gpt-4o-transcribe", AsyncOpenAI())
    session = await model.create_session(microphone, STTModelSettings(), False, False)
    speaking = asyncio.create_task(speak())
    async for words in session.transcribe_turns():
        caller.heard.append(words)
    await speaking
    await session.close()


asyncio.run({"converse": converse, "transcribe": transcribe}[sys.argv[3]]())
caller.report()
