"""Write the two reference pages from the code: `python -m tests.support.plugin_reference`."""

from pathlib import Path
from typing import get_args

import corestage_runtime
import corestage_stages
from corestage_runtime import model_files
from corestage_stages import Kind, hooks
from corestage_stages.discovery import all_plugins
from tests.support.signatures import homes, line_of, section

DOCS = Path(__file__).parents[2] / "docs"
NOTICE = "<!-- Generated from the code by `python -m tests.support.plugin_reference`. -->"

# Each page's headings, with the starts of the names of their modules.
PLUGIN_TOPICS = {
    "Declaring a stage": "hooks",
    "Stages": "stage generator",
    "Requests": "request",
    "Items": "items",
    "Errors": "errors",
    "Testing": "direct testing",
}
TOOLKIT_TOPICS = {
    "Model files": "model_files gguf_naming",
    "Weights": "weights",
    "The engine": "native arrays",
    "Operations": "ops",
    "Scripts and decoding": "decoding",
    "Audio windows": "recognition audio",
    "Declarations": "declarations",
    "ONNX Runtime": "onnx_network",
    "The machine and child processes": "machine",
}
# The members that only the toolkit itself uses, and that are therefore no promise.
HIDDEN = """
    Buffer.narrow Buffer.floats Buffer.quantized Buffer.spans Buffer.quantized_bytes Decoder.step
    Filters.packed Filters.winograd Filters.multiply_adds GemmBuilder.attend
    GemmBuilder.build Generation.keys Generation.rank Generation.cache Generation.pages
    Generation.published Generation.long Generation.waiting Generation.unread GeneratorStage.open
    GeneratorStage.step KVCache.pages KVCache.table KVCache.first KVCache.set_pages
    KVCache.bias KVLayout.page_bytes KVLayout.page_stride LockstepStage.open LockstepStage.step
    Moments.set_from_sums Pool.run Pool.call Program.__init__ Quantized.packed Scheduler.advance
"""
REFUSED, LEFT_OUT = "The request is refused", "It is left out"
# The options that commands and gateways make up. A test holds this to their code.
SENT = [
    ("asr", "live", "`transcribe --live`", REFUSED),
    ("asr", "task", "`--task`, and `/v1/audio/translations` as `translate`", REFUSED),
    ("asr", "prompt beam_size", "The flags of the same names", REFUSED),
    ("asr", "prompt", "The prompt and the keywords of HTTP, Realtime and Wyoming", LEFT_OUT),
    ("asr", "temperature vad", "HTTP's `temperature` and `vad_filter`", LEFT_OUT),
    (
        "asr",
        "word_timestamps",
        "HTTP, Realtime and Wyoming, as `false` when the reply needs no word times",
        "It is left out, and a request for `timestamp_granularities=word` is refused",
    ),
    ("asr", "fallback", "A conversation, as `false` for a word that was cut short", LEFT_OUT),
    ("diarization", "speakers", "`--speakers`, and HTTP's `diarized_json`", REFUSED),
    ("ar", "instruction", "HTTP's `instructions` for speech", LEFT_OUT),
    ("ar", "timings", "A request for the times of spoken words", LEFT_OUT),
    ("ar", "reference_text", "`--reference-text`", REFUSED),
    ("ar", "system", "`talk --system`, and Realtime's `instructions`", REFUSED),
    (
        "ar",
        "max_tokens temperature top_k top_p min_p stop logit_bias logprobs frequency_penalty "
        "presence_penalty repetition_penalty tools tool_choice parallel_tool_calls "
        "response_format chat_template_kwargs",
        "The chat parameters of the same names, when a request sets them",
        REFUSED,
    ),
    ("ar", "reasoning_effort thinking", "HTTP's `reasoning_effort`", LEFT_OUT),
    ("ar", "raw", "`/v1/completions`, as `true`", REFUSED),
    (
        "diffusion",
        "width height format num_frames seconds fps negative_prompt num_inference_steps "
        "guidance_scale mask strength",
        "The flags and parameters for pictures and video",
        REFUSED,
    ),
    ("diffusion", "previews decoder", "`generate --preview` and `--tiny-decoder`", REFUSED),
    ("diffusion", "previews num_frames", "`/v1/images`, which always asks for one frame", LEFT_OUT),
]


def plugin_page():
    names = homes(Path(corestage_stages.__file__)) | {"check_stage": "corestage_stages.testing"}
    names |= {name: hooks.__name__ for name in vars(hooks) if name.startswith("corestage_")}
    return _page(
        "# Plugin reference",
        f"This page lists all of `corestage_stages` at API {corestage_stages.API_VERSION}. "
        "[Plugins](plugins.md) shows how to use it.\nImport each name from the package itself, "
        "except for `check_stage`, which is in `corestage_stages.testing`.\n"
        "The functions named `corestage_…` are the hooks, which a plugin defines.",
        *_topics(names, PLUGIN_TOPICS),
        "## Options that the server sends",
        "A stage is given only the options that its `StageType` declares, each as a string. "
        "Callers can set any of those by name.\nThe commands and gateways also turn their own "
        "flags and parameters into these options, so use these names for these things.",
        _table(
            ["Kind", "Option", "Comes from", "If the stage does not declare it"],
            [(f"`{kind}`", _quoted(options.split()), *rest) for kind, options, *rest in SENT],
        ),
        "## Options of the built-in plugins",
        "Where plugins describe an option differently, this gives the first one's words. "
        "`corestage plugins` lists them all.",
        *(part for kind in get_args(Kind) for part in _options(kind)),
    )


def toolkit_page():
    names = homes(Path(corestage_runtime.__file__).with_suffix(".pyi"))
    del names["model_files"]
    names |= {name: getattr(model_files, name).__module__ for name in model_files.__all__}
    return _page(
        "# Toolkit reference",
        "This page lists all that is [public](compatibility.md) in `corestage_runtime`. Import "
        "each name from the package itself:\n`from corestage_runtime import Builder, model_files`."
        " A name is loaded when it is first imported, so a plugin's declarations stay cheap.\n"
        "[A model on the engine](engine-tutorial.md) and [Recognisers](plugins.md#recognisers) "
        "show the main parts in use.",
        *_topics(names, TOOLKIT_TOPICS),
    )


PAGES = {DOCS / "plugin-reference.md": plugin_page, DOCS / "toolkit-reference.md": toolkit_page}


def built_in_options(kind):
    """Each option's help, by the plugins that declare it."""
    options = {}
    for plugin in all_plugins():
        for stage in plugin.stages if plugin.distribution.startswith("corestage ") else ():
            for option, meaning in stage.options.items() if stage.kind == kind else ():
                options.setdefault(option, {})[plugin.name] = meaning
    return options


def _options(kind):
    rows = [
        (f"`{option}`", next(iter(meanings.values())), ", ".join(meanings))
        for option, meanings in sorted(built_in_options(kind).items())
    ]
    return [f"### `{kind}`", _table(["Option", "Meaning", "Plugins"], rows)] if rows else []


def _topics(names, topics):
    topic_of = {start: topic for topic, starts in topics.items() for start in starts.split()}
    sections = {topic: [] for topic in topics}
    for module, _, name in sorted((home, line_of(home, n), n) for n, home in names.items()):
        prefix = "model_files." * (name in model_files.__all__)
        text = section(module, name, HIDDEN.split(), prefix)
        if name.endswith(("_OPTIONS", "_SETTINGS")):
            rows = [(f"`{key}`", about) for key, about in getattr(corestage_runtime, name).items()]
            text += "\n\n" + _table(["Name", "Meaning"], rows)
        sections[topic_of[module.split(".")[1]]].append(text)
    return [part for topic, texts in sections.items() for part in (f"## {topic}", *texts)]


def _page(title, *parts):
    return "\n\n".join([title, NOTICE, *parts]) + "\n"


def _table(heads, rows):
    lines = [f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(heads)} |", "|" + "---|" * len(heads), *lines])


def _quoted(names):
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page())
