"""Whether the smallest chat model's replies fit their schemas, and what a schema costs in speed."""

import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Any

from jsonschema import Draft202012Validator
from openai import OpenAI

from corestage.bench.suite.report import OURS, Report, reporting
from corestage.bench.suite.structured_cases import CASES, PROSE, Schema
from corestage.bench.turns import in_turn, ratio
from corestage_chat.prompt import schema_instructions
from tests.support.servers import serve

CONFIG = """
stages.chat.model = "HuggingFaceTB/SmolLM2-135M-Instruct"
pipelines.chat.stages = ["chat"]
"""
SEEDS, MAX_TOKENS, TIMED_TOKENS = 8, 256, 128
NO_END = {"2": -100}  # the bias that keeps the model from ending its reply
FREE = "Without a schema"
Case = tuple[str, Schema]


def ask(client: OpenAI, case: Case, **more: Any) -> Any:
    question, schema = case
    return client.chat.completions.create(
        model="",
        messages=[{"role": "user", "content": question}],
        response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
        **more,
    )


def fits(text: str, schema: Schema) -> bool:
    validator = Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)
    try:
        return bool(validator.is_valid(json.loads(text)))
    except ValueError:
        return False


def validity(report: Report, client: OpenAI) -> None:
    """Each schema once with the likeliest tokens, and then sampled."""

    def outcome(job: tuple[Case, int]) -> tuple[bool, bool]:
        case, seed = job
        reply = ask(client, case, seed=seed, temperature=min(seed, 1), max_tokens=MAX_TOKENS)
        (choice,) = reply.choices
        return fits(choice.message.content, case[1]), choice.finish_reason == "length"

    with ThreadPoolExecutor(SEEDS) as pool:
        valid, cut = zip(*pool.map(outcome, product(CASES, range(SEEDS))), strict=True)
    note = f"{sum(cut)} were closed by the server at the limit of {MAX_TOKENS} tokens"
    report.figure(
        f"Replies that fit, over {len(CASES)} schemas", f"{sum(valid)} of {len(valid)}", note
    )


def speed(report: Report, client: OpenAI, work: str, cases: Sequence[Case], rounds: int) -> None:
    """Both get the same prompt, which the stage has read before, and make as many tokens."""

    def bound(case: Case) -> int:
        return int(ask(client, case, max_tokens=TIMED_TOKENS).usage.completion_tokens)

    lengths = {case[0]: bound(case) for case in cases}

    def free(case: Case) -> int:
        question, schema = case
        reply = client.chat.completions.create(
            model="",
            messages=[
                {"role": "system", "content": schema_instructions(schema)},
                {"role": "user", "content": question},
            ],
            max_tokens=lengths[question],
            logit_bias=NO_END,
        )
        return reply.usage.completion_tokens if reply.usage else 0

    def cost(run: Any, _: object) -> float:
        began = time.perf_counter()
        tokens: int = sum(map(run, cases))
        return 1000 * (time.perf_counter() - began) / tokens

    costs = in_turn({FREE: partial(cost, free), OURS: partial(cost, bound)}, [None], rounds)
    notes = {who: f"{ratio([1000], own):.0f} tokens a second" for who, own in costs.items()}
    report.compare(work, "ms", costs, 2, notes)


def main() -> None:
    with reporting("llguidance") as report, serve(CONFIG) as server:
        validity(report, server.openai)
        speed(report, server.openai, "A token, over those schemas", CASES, rounds=3)
        speed(report, server.openai, "A token of one long string", [PROSE], rounds=9)


if __name__ == "__main__":
    main()
