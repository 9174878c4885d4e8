"""Pipecat's speech, transcription and chat services, each in a pipeline."""

import asyncio
import json
import os
import sys

from pipecat.adapters.schemas.function_schema import FunctionSchema
from pipecat.adapters.schemas.tools_schema import ToolsSchema
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.tests.utils import SleepFrame, run_test

WHERE = {"base_url": os.environ["OPENAI_BASE_URL"], "api_key": os.environ["OPENAI_API_KEY"]}
RATE = 24_000


async def through(processor, kind, *sent, until=lambda: True):
    def sending():
        yield from sent
        while not until():
            yield SleepFrame(0.1)

    params = PipelineParams(audio_in_sample_rate=RATE, audio_out_sample_rate=RATE)
    down, up = await run_test(
        processor, frames_to_send=sending(), pipeline_params=params, start_timeout=60
    )
    assert not (errors := [f for f in up if isinstance(f, frames.ErrorFrame)]), errors
    return [frame for frame in down if isinstance(frame, kind)]


async def speak_and_hear():
    tts = OpenAITTSService(**WHERE, settings=OpenAITTSService.Settings(instructions="Be warm."))
    audio = await through(tts, frames.TTSAudioRawFrame, frames.TTSSpeakFrame(sys.argv[1]))
    (heard,) = await through(
        OpenAISTTService(**WHERE, include_prob_metrics=True),
        frames.TranscriptionFrame,
        frames.VADUserStartedSpeakingFrame(),
        frames.InputAudioRawFrame(b"".join(frame.audio for frame in audio), RATE, 1),
        frames.VADUserStoppedSpeakingFrame(),
    )
    return {"heard": heard.text, "logprobs": [word.logprob for word in heard.result.logprobs]}


async def chat():
    light = FunctionSchema("switch_light", "Switch the light.", {"on": {"type": "boolean"}}, ["on"])
    question = {"role": "user", "content": "Switch on the light."}
    context = LLMContext([question], ToolsSchema([light]), tool_choice="required")
    asked = []

    async def switch_light(call):
        asked.append(call.arguments["on"])
        context.set_tool_choice("none")
        await call.result_callback("The light is purple now.")

    llm = OpenAILLMService(
        **WHERE, settings=OpenAILLMService.Settings(temperature=0, max_tokens=60)
    )
    llm.register_function("switch_light", switch_light)
    pipeline = Pipeline([llm, LLMAssistantAggregator(context)])

    def answered():
        last = context.get_messages()[-1]
        return last["role"] == "assistant" and last.get("content")

    await through(pipeline, frames.Frame, frames.LLMContextFrame(context), until=answered)
    return {"asked": asked, "messages": context.get_messages()}


async def main():
    print(json.dumps(await speak_and_hear() | await chat()))


asyncio.run(main())
