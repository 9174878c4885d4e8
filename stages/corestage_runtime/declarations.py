"""Help for the options and settings that the toolkit reads. Cheap to import."""

SAMPLING_OPTIONS = {
    "temperature": "0 always takes the likeliest token; the model has a default",
    "top_k": "sample among this many tokens; 0 for all",
    "top_p": "sample among the likeliest tokens that hold this much probability",
    "repetition_penalty": "above 1, discourages tokens already used",
}
"""For `StageType.options`: those that `Sampler.of` reads."""
RECOGNITION_OPTIONS = {
    "vad": "false also decodes what does not sound like speech, such as singing",
    "condition_on_previous_text": "true prompts each window with the text before it",
    "batch_size": "how many of a recording's windows are decoded together; 4 by default",
    "live": "true gives partial results, and a final one at each pause",
    "partials": "when live, false gives only the final results",
    "pause": "seconds of silence that end an utterance; 0.6 when live, else 2",
    "max_lag": "when live, speech is skipped if recognition falls this many seconds behind; 30",
}
"""For `StageType.options`: those that `recognise` reads."""
KERNEL_SETTINGS = {
    "kernels": "amx, avx512bf16, avx512, avx512bw, avxvnni, avx2, i8mm, neon or portable; "
    "by default, the fastest"
}
"""For `StageType.settings`: the one that a `Pool` reads."""
DECODER_SETTINGS = KERNEL_SETTINGS | {
    "kv_bytes": "the most memory for keys and values; by default, up to a quarter of what is free"
}
"""For `StageType.settings`: those that a `Pool` and a `Scheduler` read."""
