"""A voice agent in Pipecat, the peer in `corestage.bench.suite.conversation`.

Each line of input names an array of 16 kHz samples. It is spoken by the clock to a new
conversation, and a line of output says how soon the reply's first audio followed its last sound.
"""

import asyncio
import json
import sys
import time
from functools import partial
from importlib.metadata import version
from itertools import count
from pathlib import Path

import numpy as np
from faster_whisper import WhisperModel
from loguru import logger
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.piper.tts import PiperTTSService
from pipecat.services.whisper.stt import WhisperSTTService
from pipecat.turns.user_stop import TurnAnalyzerUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

RATE, BLOCK = 16_000, 320
SETUP = json.loads(sys.argv[1])


class GreedyWhisper(WhisperSTTService):
    """Pipecat's own leaves faster-whisper with five beams and timestamps, which take longer."""

    def _load(self):
        self._model = WhisperModel(
            SETUP["whisper"], compute_type="int8", cpu_threads=SETUP["threads"]
        )
        self._model.transcribe = partial(
            self._model.transcribe, beam_size=1, without_timestamps=True
        )


class Clock(FrameProcessor):
    """Notes when each kind of frame first passes."""

    def __init__(self):
        super().__init__()
        self.firsts, self.text = {}, ""

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        self.firsts.setdefault(type(frame), time.monotonic())
        if isinstance(frame, frames.LLMTextFrame):
            self.text += frame.text
        await self.push_frame(frame, direction)


async def ask(worker, question, heard, written, spoken):
    for clock in (heard, written, spoken):
        clock.firsts, clock.text = {}, ""
    samples = (np.pad(question, (10 * BLOCK, 0)) * 32767).astype("<i2")
    began = time.monotonic()
    for at in count(0, BLOCK):
        await asyncio.sleep(began + (at + BLOCK) / RATE - time.monotonic())
        block = samples[at : at + BLOCK].tobytes().ljust(2 * BLOCK, b"\0")
        await worker.queue_frame(frames.InputAudioRawFrame(block, RATE, 1))
        if at > len(samples) and frames.TTSAudioRawFrame in spoken.firsts:
            break
        if at > len(samples) + 15 * RATE:
            raise TimeoutError(f"no reply, after {[kind.__name__ for kind in spoken.firsts]}")
    asked = began + len(samples) / RATE
    moments = {
        "transcript_ms": heard.firsts[frames.TranscriptionFrame],
        "first_token_ms": written.firsts[frames.LLMTextFrame],
        "from_last_sound_ms": spoken.firsts[frames.TTSAudioRawFrame],
    }
    await worker.queue_frame(frames.InterruptionFrame())
    await asyncio.sleep(0.5)  # what it had begun must not slow the next contender
    return {name: 1000 * (moment - asked) for name, moment in moments.items()} | {
        "reply": written.text
    }


async def main():
    context, voice = LLMContext(), Path(SETUP["voice"])
    analyzer = LocalSmartTurnAnalyzerV3()
    stop = [TurnAnalyzerUserTurnStopStrategy(turn_analyzer=analyzer)]
    turns = LLMUserAggregatorParams(
        vad_analyzer=SileroVADAnalyzer(), user_turn_strategies=UserTurnStrategies(stop=stop)
    )
    user = LLMContextAggregatorPair(context, user_params=turns).user()
    whisper = GreedyWhisper(settings=WhisperSTTService.Settings(model="base", language="en"))
    sampling = OpenAILLMService.Settings(
        model="chat", system_instruction=SETUP["system"], temperature=0, max_tokens=SETUP["tokens"]
    )
    chat = OpenAILLMService(base_url=SETUP["url"], api_key="none", settings=sampling)
    piper = PiperTTSService(
        download_dir=voice.parent, settings=PiperTTSService.Settings(voice=voice.stem)
    )
    heard, written, spoken = Clock(), Clock(), Clock()
    worker = PipelineWorker(
        Pipeline([whisper, heard, user, chat, written, piper, spoken]),
        params=PipelineParams(audio_in_sample_rate=RATE, audio_out_sample_rate=22_050),
        enable_rtvi=False,
        idle_timeout_secs=None,
    )
    runner, started = WorkerRunner(), asyncio.Event()
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await started.wait()
    packages = ("pipecat-ai", "faster-whisper", "piper-tts")
    print(json.dumps({name: version(name) for name in packages}), flush=True)
    while path := (await asyncio.to_thread(sys.stdin.readline)).strip():
        context.set_messages([])
        print(json.dumps(await ask(worker, np.load(path), heard, written, spoken)), flush=True)
    await worker.cancel()
    await running


logger.remove()
logger.add(sys.stderr, level="WARNING")
asyncio.run(main())
