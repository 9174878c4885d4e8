import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from corestage.host.right_of_way import RightOfWay, Urgency
from corestage.host.scheduler import Scheduler
from corestage_stages import Audio, Context, Priority, Request, Session, Stage, State, Step


class Counter(Session):
    def __init__(self, request):
        self.name, self.left = request.voice, 3


class Recorder(Stage):
    """Each session takes three steps. One called `ahead` makes a minute of audio in each."""

    def __init__(self, max_batch):
        self.max_batch, self.batches = max_batch, []

    def open(self, request, context):
        return Counter(request)

    def step(self, sessions):
        self.batches.append("+".join(sorted(session.name for session in sessions)))
        return [self.advance(session) for session in sessions]

    def advance(self, session):
        session.left -= 1
        if session.name == "cancelled":
            raise asyncio.CancelledError
        if session.name == "stuck":
            return Step(state=State.WAITING)
        tenths = {"ahead": 600, "playing": 1}.get(session.name)
        outputs = [Audio(np.zeros(tenths, np.float32), 10)] if tenths else []
        return Step(outputs, State.RUNNING if session.left else State.DONE)


def schedule(priorities, max_batch=1, speaks=False):
    stage = Recorder(max_batch)

    async def nothing():
        for item in ():
            yield item

    async def discard(item, busy):
        pass

    async def run():
        with ThreadPoolExecutor(1) as compute:
            scheduler = Scheduler(stage, compute, step_timeout=60, speaks=speaks)
            requests = asyncio.gather(
                *(
                    scheduler.serve(
                        Request(voice=name), Context(priority=priority), nothing(), discard
                    )
                    for name, priority in priorities.items()
                ),
                return_exceptions=True,
            )
            await asyncio.sleep(0)  # all have arrived before the first step
            running = asyncio.create_task(scheduler.run())
            errors = await requests
            running.cancel()
            await asyncio.wait([running])
        return errors

    return stage.batches, asyncio.run(run())


def test_equals_take_turns():
    assert schedule({"a": Priority.NORMAL, "b": Priority.NORMAL})[0] == list("ababab")


def test_higher_priority_goes_first():
    priorities = {"c": Priority.BACKGROUND, "b": Priority.NORMAL, "a": Priority.LIVE}
    assert schedule(priorities)[0] == list("aaabbbccc")


def test_a_stream_far_ahead_of_its_playback_gives_way():
    batches, _ = schedule({"ahead": Priority.NORMAL, "b": Priority.NORMAL})
    assert batches == ["ahead", "b", "b", "b", "ahead", "ahead"]


def test_a_batch_holds_only_the_highest_priority():
    priorities = {"a": Priority.NORMAL, "b": Priority.NORMAL, "c": Priority.BACKGROUND}
    assert schedule(priorities, max_batch=4)[0] == ["a+b"] * 3 + ["c"] * 3


def test_sessions_step_together_up_to_the_batch_size():
    batches, _ = schedule(dict.fromkeys("ab", Priority.NORMAL), max_batch=4)
    assert batches == ["a+b"] * 3


def test_waiting_for_input_that_cannot_come_is_an_error_and_not_a_hang():
    _, (error,) = schedule({"stuck": Priority.NORMAL})
    assert "waits for input after its end" in str(error)


def test_a_cancellation_inside_a_plugin_fails_only_its_request():
    _, errors = schedule(dict.fromkeys(["cancelled", "b"], Priority.NORMAL))
    assert list(map(str, errors)) == ["the plugin's work was cancelled", "None"]


def test_a_stream_about_to_run_dry_goes_before_one_that_has_not_begun():
    batches, _ = schedule({"playing": Priority.NORMAL, "new": Priority.NORMAL})
    assert batches == ["playing"] * 3 + ["new"] * 3


def test_only_the_first_sound_of_a_live_reply_outranks_other_live_work(monkeypatch):
    claims = []
    monkeypatch.setattr(RightOfWay, "claim", lambda _, urgency: claims.append(urgency))
    schedule({"playing": Priority.LIVE}, speaks=True)
    schedule({"writing": Priority.LIVE})
    assert claims == [Urgency.FIRST_SOUND, *[Urgency.URGENT] * 5]
