"""LiveKit's AgentSession on its RealtimeModel, or its streaming STT."""

import asyncio
import sys
import time

from livekit import rtc
from livekit.agents import Agent, AgentSession, function_tool, stt, utils
from livekit.agents.voice import io
from livekit.plugins import openai
from realtime_caller import RATE, Caller

caller = Caller()


def frame_of(block):
    return rtc.AudioFrame(block, RATE, 1, len(block) // 2)


class Microphone(io.AudioInput):
    def __init__(self):
        super().__init__(label="caller")
        self.frames = asyncio.Queue()

    async def __anext__(self):
        return await self.frames.get()


class Loudspeaker(io.AudioOutput):
    """Plays by the clock."""

    def __init__(self):
        super().__init__(label="caller", capabilities=io.AudioOutputCapabilities(pause=False))
        self._began = self._ending = None
        self._given = 0

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        if not self._began:
            self._began, self._given = time.time(), 0
            self.on_playback_started(created_at=self._began)
        self._given += frame.duration
        caller.seconds += frame.duration

    def flush(self):
        super().flush()
        if self._began:
            left = self._began + self._given - time.time()
            self._ending = asyncio.get_running_loop().call_later(left, self._finish, False)

    def clear_buffer(self):
        if self._ending:
            self._ending.cancel()
        self._finish(True)

    def _finish(self, interrupted):
        if self._began:
            position, self._began = min(self._given, time.time() - self._began), None
            self.on_playback_finished(playback_position=position, interrupted=interrupted)


@function_tool
async def light(on: bool) -> str:
    """Switch the light."""
    return caller.switch(on)


async def converse():
    session = AgentSession(llm=openai.realtime.RealtimeModel())
    session.input.audio, session.output.audio = (microphone := Microphone()), Loudspeaker()
    session.on("error", lambda event: caller.errors.append(event.error))
    session.on("user_input_transcribed", lambda e: e.is_final and caller.heard.append(e.transcript))
    await session.start(Agent(instructions="Be brief.", tools=[light]))
    async for block in caller.conversation():
        microphone.frames.put_nowait(frame_of(block))
    await session.aclose()


async def transcribe(**how):
    async def follow():
        async for event in stream:
            if event.type == stt.SpeechEventType.FINAL_TRANSCRIPT:
                caller.heard.append(event.alternatives[0].text)

    recogniser = openai.STT(**how)
    recogniser.on("error", lambda event: caller.errors.append(event.error))
    stream = recogniser.stream()
    following = asyncio.create_task(follow())
    async for block in caller.dictation():
        stream.push_frame(frame_of(block))
    await stream.aclose()
    await following


async def main(task):
    async with utils.http_context.open():
        if task == "converse":
            await converse()
        elif task == "transcribe":
            await transcribe(use_realtime=True)
        else:
            await transcribe(model="gpt-realtime-whisper")


asyncio.run(main(sys.argv[3]))
caller.report()
