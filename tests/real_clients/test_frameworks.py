"""Agent frameworks on the starter preset. Its model never learnt tools, so calls are forced."""

import pytest

TEXT = "The kettle is on."


def calls_fit(asked):
    return asked and all(isinstance(on, bool) for on in asked)


@pytest.mark.parametrize("api", ["responses", "chat_completions"])
def test_openais_agents_call_a_tool_and_give_typed_output(starter, client_program, api):
    result = client_program("agents_tool", starter, api)
    assert calls_fit(result["asked"])
    for run in result["runs"]:
        assert run["items"] == ["tool_call_item", "tool_call_output_item", "message_output_item"]
        assert run["reply"]
    assert isinstance(result["verdict"], bool)


def test_livekit_speaks_hears_and_calls_a_tool(starter, client_program):
    result = client_program("livekit_services", starter, TEXT)
    assert [("kettle" in text, language) for text, language in result["heard"]] == [
        (True, "en")
    ] * 3
    assert calls_fit(result["asked"])
    assert result["said"]


def test_pipecat_speaks_hears_and_calls_a_tool(starter, client_program):
    result = client_program("pipecat_services", starter, TEXT)
    assert "kettle" in result["heard"]
    assert -3 < min(result["logprobs"]) <= max(result["logprobs"]) < 0
    assert calls_fit(result["asked"])
    *_, answer, reply = result["messages"]
    assert (answer["role"], reply["role"], bool(reply["content"])) == ("tool", "assistant", True)
