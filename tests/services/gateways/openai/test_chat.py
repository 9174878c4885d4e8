"""Chat and the list of models, through the official SDK."""

import openai
import pytest

from corestage_stages import Message

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ASKED = {
    "model": MODEL,
    "messages": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "What is the capital of France?"}]},
    ],
    "temperature": 0,
}


def complete(server, **changes):
    return server.openai.chat.completions.create(**ASKED | changes)


def test_the_reply_is_that_of_grpc_streamed_or_not(starter):
    messages = [Message("system", "Be brief."), Message("user", "What is the capital of France?")]
    expected = "".join(p.text for p in starter.client.chat(messages, options={"temperature": 0}))
    whole = complete(starter, n=1, frequency_penalty=0.0, user="someone", tools=[], stop=None)
    *chunks, last = complete(starter, stream=True, stream_options={"include_usage": True})
    assert "Paris" in expected
    assert whole.choices[0].message.content == expected
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected
    assert chunks[0].choices[0].delta.role == "assistant"
    assert chunks[-1].choices[0].finish_reason == whole.choices[0].finish_reason == "stop"
    assert last.usage == whole.usage
    assert whole.usage.prompt_tokens > whole.usage.completion_tokens > 1


def test_limits_and_stops_end_the_reply(starter):
    short = complete(starter, model="gpt-4o", max_completion_tokens=2)
    assert (short.choices[0].finish_reason, short.usage.completion_tokens) == ("length", 2)
    assert short.model == MODEL
    assert "Paris" not in complete(starter, stop="Paris").choices[0].message.content


@pytest.mark.parametrize(
    "changes",
    [
        {"n": 100},
        {"top_logprobs": 2},
        {"modalities": ["audio"]},
        {"tools": [{"type": "custom", "custom": {"name": "f"}}]},
        {"tool_choice": {"type": "function", "function": {"name": "f"}}},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]},
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(starter, changes):
    with pytest.raises(openai.BadRequestError) as caught:
        complete(starter, **changes)
    assert [caught.value.param] == list(changes)


def test_models_are_listed_and_found(starter):
    ids = [model.id for model in starter.openai.models.list()]
    assert ids == [MODEL, "en_US-ljspeech-medium", "openai/whisper-base"]
    assert starter.openai.models.retrieve(MODEL).tasks == ["chat"]
    with pytest.raises(openai.NotFoundError) as caught:
        starter.openai.models.retrieve("nothing")
    assert caught.value.code == "model_not_found"
    with pytest.raises(openai.NotFoundError, match="generate"):
        starter.openai.images.generate(prompt="A heron.")
