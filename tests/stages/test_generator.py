import asyncio

import pytest

from corestage_stages import (
    Context,
    Description,
    GeneratorStage,
    InvalidRequest,
    Request,
    State,
    Text,
    not_found,
    run_stage,
)


class Numberer(GeneratorStage):
    closed = 0

    async def run(self, request, context):
        try:
            count = 0
            async for item in context.inputs:
                count += 1
                if item.text == "fail":
                    raise InvalidRequest("as asked")
                if item.text == "sleep":
                    await asyncio.sleep(0)
                yield Text(f"{count} {item.text}")
            yield Text("end")
        finally:
            self.closed += 1


def test_a_generator_keeps_its_state_between_inputs():
    outputs = run_stage(Numberer(), [Text("a"), Text("b")])
    assert [output.text for output in outputs] == ["1 a", "2 b", "end"]


def test_one_session_failing_leaves_the_rest_of_its_batch():
    stage, contexts = Numberer(), [Context(), Context(), Context()]
    contexts[0].inputs.put(Text("fail"))
    contexts[1].inputs.put(Text("a"))
    failed, fine, idle = stage.step([stage.open(Request(), context) for context in contexts])
    assert str(failed.error) == "as asked"
    assert fine.outputs == (Text("1 a"),)
    assert idle.state is State.WAITING


@pytest.mark.parametrize("steps", [1, 2], ids=["at a yield", "waiting for input"])
def test_closing_runs_the_generators_cleanup(steps):
    stage, context = Numberer(), Context()
    context.inputs.put(Text("a"))
    session = stage.open(Request(), context)
    for _ in range(steps):
        stage.step([session])
    assert stage.closed == 0
    session.close()
    assert stage.closed == 1


def test_awaiting_anything_but_input_is_an_error():
    with pytest.raises(TypeError, match=r"only for context\.inputs"):
        list(run_stage(Numberer(), [Text("sleep")]))


@pytest.mark.parametrize("given", ["loud", "3", "nan", ""])
def test_a_bad_number_names_the_option_and_its_range(given):
    with pytest.raises(InvalidRequest, match="gain must be a number from 0 to 2"):
        Request(options={"gain": given}).number("gain", 1, 0, 2)


def test_a_missing_name_gets_the_nearest_one():
    message = "voice 'rian' not found; did you mean 'ryan'? Available: eric, ryan"
    assert str(not_found("voice", "rian", ["ryan", "eric"])) == message


def test_a_run_that_is_not_async_is_named_as_the_mistake():
    class Mistaken(GeneratorStage):
        def run(self, request, context):
            yield Text("a")

    with pytest.raises(TypeError, match=r"Mistaken\.run must be an `async def`"):
        list(run_stage(Mistaken(), []))


@pytest.mark.parametrize("language", ["", "auto", "EN_us", "pt", "pt-PT", "nb"])
def test_a_listed_language_passes_whatever_its_region_or_code(language):
    Description(languages=("en", "pt-BR", "no")).check_language(Request(language=language))


def test_another_language_is_refused_unless_none_is_listed():
    Description().check_language(Request(language="de"))
    with pytest.raises(InvalidRequest, match=r"language 'de' not found.* Available: fr, it"):
        Description(languages=("it", "fr")).check_language(Request(language="de"))
