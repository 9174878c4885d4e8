"""An agent with one tool, on the API that the argument names: responses or chat_completions."""

import asyncio
import json
import sys

from agents import Agent, ModelSettings, Runner, function_tool, set_default_openai_api
from pydantic import BaseModel

asked = []


@function_tool
def switch_light(on: bool) -> str:
    """Switch the kitchen's light."""
    asked.append(on)
    return "The light is purple now."


class Verdict(BaseModel):
    true: bool


async def main():
    set_default_openai_api(sys.argv[1])
    settings = ModelSettings(tool_choice="switch_light", temperature=0, max_tokens=60)
    agent = Agent(
        name="Home", instructions="Be brief.", tools=[switch_light], model_settings=settings
    )
    whole = await Runner.run(agent, "Switch on the light.")
    streamed = Runner.run_streamed(agent, "Switch on the light.")
    async for _ in streamed.stream_events():
        pass
    judged = await Runner.run(Agent(name="Judge", output_type=Verdict), "Is snow white?")
    runs = [
        {"items": [item.type for item in run.new_items], "reply": run.final_output}
        for run in (whole, streamed)
    ]
    print(json.dumps({"runs": runs, "asked": asked, "verdict": judged.final_output.true}))


asyncio.run(main())
