"""What transformers replies with the starter's chat model, in float32 and without sampling.

`python -m tests.support.chat_reference` records it for the tests.
"""

import json
from pathlib import Path

from corestage_stages import Message

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = [
    Message("system", "You are a terse guide."),
    Message("user", "Name a city in France."),
    Message("assistant", "Lyon."),
    Message("user", "Tell me about its café culture ☕."),
]
CASES = {"history": CHAT, "default system prompt": CHAT[1:2]}
MAX_TOKENS = 48
RECORDED = Path(__file__).with_suffix(".jsonl")


def recorded(case):
    """Its `tokens` are those of the prompt and the reply, and its `text` is the reply."""
    lines = map(json.loads, RECORDED.read_text("utf-8").splitlines())
    return next(line for line in lines if line["case"] == case)


def record():
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    with RECORDED.open("w", encoding="utf-8") as file:
        for case, messages in CASES.items():
            prompt = tokenizer.apply_chat_template(
                list(map(vars, messages)), add_generation_prompt=True, return_tensors="pt"
            )
            (tokens,) = model.generate(**prompt, do_sample=False, max_new_tokens=MAX_TOKENS)
            reply = tokens[prompt["input_ids"].shape[1] :]
            text = tokenizer.decode(reply, skip_special_tokens=True)
            print(json.dumps({"case": case, "tokens": tokens.tolist(), "text": text}), file=file)


if __name__ == "__main__":
    record()
