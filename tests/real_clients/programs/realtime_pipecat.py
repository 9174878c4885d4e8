"""Pipecat's OpenAIRealtimeLLMService or OpenAIRealtimeSTTService, in a pipeline."""

import asyncio
import sys

from pipecat.adapters.schemas.function_schema import FunctionSchema
from pipecat.adapters.schemas.tools_schema import ToolsSchema
from pipecat.audio.utils import create_stream_resampler
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.observers.base_observer import BaseObserver
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.services.openai.realtime import events
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.services.openai.stt import OpenAIRealtimeSTTService
from pipecat.workers.runner import WorkerRunner
from realtime_caller import KEY, RATE, SOCKET_URL, Caller

caller = Caller()
MICROPHONE_RATE = 16_000  # Pipecat's default, and all that its voice detector takes
WHERE = {"api_key": KEY, "base_url": SOCKET_URL}


class Notes(BaseObserver):
    def __init__(self, service):
        super().__init__()
        self._service = service

    async def on_push_frame(self, pushed):
        match pushed.frame if pushed.source is self._service else None:
            case frames.TTSAudioRawFrame(audio=audio):
                caller.seconds += len(audio) / (2 * RATE)
            case frames.TranscriptionFrame(text=text):
                caller.heard.append(text)
            case frames.ErrorFrame(error=error):
                caller.errors.append(error)


async def run(processors, service, blocks, first=()):
    async def speak():
        resampler = create_stream_resampler()
        await started.wait()
        await worker.queue_frames(first)
        async for block in blocks:
            if audio := await resampler.resample(block, RATE, MICROPHONE_RATE):
                await worker.queue_frame(frames.InputAudioRawFrame(audio, MICROPHONE_RATE, 1))
        await worker.cancel()

    how = {"observers": [Notes(service)], "enable_rtvi": False}
    worker, runner = PipelineWorker(Pipeline(processors), **how), WorkerRunner()
    started = asyncio.Event()
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    await runner.add_workers(worker)
    await asyncio.gather(runner.run(), speak())


async def converse():
    async def light(call):
        await call.result_callback(caller.switch(call.arguments["on"]))

    heard = events.AudioInput(
        transcription=events.InputAudioTranscription(),
        turn_detection=events.SemanticTurnDetection(),
    )
    session = events.SessionProperties(audio=events.AudioConfiguration(input=heard))
    settings = OpenAIRealtimeLLMService.Settings(
        system_instruction="Be brief.", session_properties=session
    )
    llm = OpenAIRealtimeLLMService(**WHERE, settings=settings)
    llm.register_function("light", light)
    tool = FunctionSchema("light", "Switch the light.", {"on": {"type": "boolean"}}, ["on"])
    user, assistant = LLMContextAggregatorPair(LLMContext([], ToolsSchema([tool])))
    await run([user, llm, assistant], llm, caller.conversation(), [frames.LLMRunFrame()])


async def transcribe():
    stt = OpenAIRealtimeSTTService(**WHERE, turn_detection={"type": "server_vad"})
    await run([stt], stt, caller.dictation())


async def commit():
    stt = OpenAIRealtimeSTTService(**WHERE)
    detector = VADProcessor(vad_analyzer=SileroVADAnalyzer())
    await run([detector, stt], stt, caller.dictation())


asyncio.run({"converse": converse, "transcribe": transcribe, "commit": commit}[sys.argv[3]]())
caller.report()
