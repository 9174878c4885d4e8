"""Run a stage with no server: for warm-ups and tests."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from corestage_stages.errors import CorestageError
from corestage_stages.items import Item
from corestage_stages.request import Context, Request
from corestage_stages.stage import Stage, State


def run_stage(
    stage: Stage[Any], inputs: Iterable[Item], request: Request | None = None
) -> Iterator[Item]:
    """Step one session to its end, giving it an input each time it waits for one."""
    context, pending = Context(), iter(inputs)
    with closing(stage.open(request or Request(), context)) as session:
        while True:
            (step,) = stage.step([session])
            yield from step.outputs
            if step.error:
                raise step.error
            if step.state is State.DONE:
                return
            if step.state is State.BLOCKED:
                raise CorestageError("the session is blocked by another, which nothing will step")
            if step.state is State.WAITING:
                if context.inputs.ended:
                    raise CorestageError("the session waits for input after the input has ended")
                if (item := next(pending, None)) is None:
                    context.inputs.ended = True
                else:
                    context.inputs.put(item)
