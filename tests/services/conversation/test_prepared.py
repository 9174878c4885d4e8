import asyncio

import numpy as np
import pytest

from corestage.conversation.prepared import PreparedReply
from corestage.wire.tasks import task_group
from corestage_stages import Audio, Message, Text, Unavailable

SOUND = Audio(np.zeros(1, np.float32), 16_000)


class Echo:
    """A chain that says its prompt twice."""

    hops = ()

    def __init__(self):
        self.started, self.ended = [], []

    async def run(self, prompt, emit, intermediate):
        self.started.append(text := prompt[0].content)
        try:
            for item in (Text(text), SOUND) * 2:
                await emit(item, "stage")
                if text == "fail":
                    raise Unavailable("out of cheese")
        finally:
            self.ended.append(text)


def reply(prepared, asked):
    """The chain, and the texts that were sent."""
    chain, sent = Echo(), []

    async def emit(item, _):
        sent.append(getattr(item, "text", "sound"))

    async def run():
        async with asyncio.timeout(60), task_group() as tasks:
            replies = PreparedReply(tasks)
            replies.prepare(chain, [Message("user", prepared)])
            await asyncio.sleep(0)
            assert (chain.started, sent) == ([prepared], [])
            await replies.run(chain, [Message("user", asked)], emit)

    asyncio.run(run())
    assert sorted(chain.ended) == sorted(chain.started)
    return chain, sent


def test_a_prepared_reply_is_sent_whole_and_made_once():
    chain, sent = reply("tea", "tea")
    assert (chain.started, sent) == (["tea"], ["tea", "sound"] * 2)


@pytest.mark.parametrize("prepared", ["tea", "fail"])
def test_a_reply_to_other_words_is_dropped_unheard(prepared):
    assert reply(prepared, "coffee")[1] == ["coffee", "sound"] * 2


def test_the_failure_of_a_prepared_reply_is_raised_when_it_is_wanted():
    with pytest.raises(Unavailable, match="out of cheese"):
        reply("fail", "fail")
