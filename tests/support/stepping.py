"""Step several sessions of one stage together, as the host would."""

from contextlib import closing

from corestage_runtime.decoding.lockstep import Work
from corestage_stages import Context, State


def run_together(stage, jobs, stagger=0):
    """The outputs of each (inputs, request), where each joins `stagger` steps after the last."""
    waiting, live, outputs, clock = list(enumerate(jobs)), {}, [[] for _ in jobs], 0
    while waiting or live:
        while waiting and waiting[0][0] * stagger <= clock:
            index, (inputs, request) = waiting.pop(0)
            context = Context()
            for item in inputs:
                context.inputs.put(item)
            context.inputs.ended = True
            live[index] = stage.open(request, context)
        for index, step in zip(list(live), stage.step(list(live.values())), strict=True):
            assert step.error is None
            outputs[index] += step.outputs
            if step.state is State.DONE:
                live.pop(index).close()
        clock += 1
    return outputs


def steps_of(stage, inputs, request):
    """Each step of one session, so that a test can act between those that give nothing."""
    context = Context()
    for item in inputs:
        context.inputs.put(item)
    context.inputs.ended = True
    with closing(stage.open(request, context)) as session:
        while True:
            (step,) = stage.step([session])
            if step.error:
                raise step.error
            yield step
            if step.state is State.DONE:
                return


def finish(script):
    """Run a lockstep script alone, and give its result."""
    answer = None
    try:
        while True:
            event = script.send(answer)
            if isinstance(event, list):
                answer = event[0].do(event)
            else:
                answer = event.do([event])[0] if isinstance(event, Work) else None
    except StopIteration as stop:
        return stop.value
