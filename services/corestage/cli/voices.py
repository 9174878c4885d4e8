"""`corestage voices`."""

import io
import json
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corestage.cli import flags
from corestage.cli.terminal import print_table
from corestage.inventory.sizes import format_size
from corestage_stages import InvalidRequest

if TYPE_CHECKING:
    from corestage.cli.voice_listing import ListedVoice
    from corestage.voices.store import VoiceStore

app = typer.Typer(rich_markup_mode=None)

_Name = Annotated[str, typer.Argument(help="Any text of up to 64 characters, in any case.")]
_ServersConfig = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The server's config, if that sets `jobs`."),
]


@app.callback(invoke_without_command=True, help="List voices, and keep cloned ones by name.")
@app.command("list")
def list_voices(
    context: typer.Context,
    server: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="List a running server's voices.")
    ] = None,
    model: flags.Model = "",
    config: flags.ConfigFile = None,
    preset: flags.Preset = None,
    hub: Annotated[
        bool, typer.Option("--hub", help="List those that can be downloaded, from the hub.")
    ] = False,
    language: flags.Language = "",
    as_json: flags.Json = False,
) -> None:
    """The voices that can be used, with their languages."""
    if command := context.invoked_subcommand:
        if any(context.params.values()):
            raise typer.BadParameter(f"put the flags after `{command}`")
        return
    from corestage.cli import voice_listing

    if sum(map(bool, (server or model, config, preset, hub))) > 1:
        raise InvalidRequest("give one of --server or --model, --config, --preset and --hub")
    language = _language_tag(language)
    if hub:
        _show_published(language, as_json)
        return
    if server:
        voices = voice_listing.of_server(server, model)
    elif model:
        voices = voice_listing.of_model(model)
    else:
        voices = voice_listing.of_config(flags.chosen_config(config, preset))
    _show([voice for voice in voices if _speaks(voice.languages, language)], as_json)


@app.command()
def add(
    name: _Name,
    file: Annotated[
        Path, typer.Argument(help="A recording of 0.5 to 60 s; - reads standard input.")
    ],
    reference_text: flags.ReferenceText = None,
    language: Annotated[
        str, typer.Option(help="The recording's, such as de or de-DE.", show_default=False)
    ] = "",
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace a stored voice of this name.")
    ] = False,
    config: _ServersConfig = None,
) -> None:
    """Keep a voice on this machine, for models that clone."""
    from corestage.voices.names import checked_name
    from corestage.voices.recording import read_recording
    from corestage.voices.store import StoredVoice

    words = reference_text and reference_text.strip()
    voice, store = StoredVoice(checked_name(name), _language_tag(language), words), _store(config)
    with sys.stdin.buffer if file == Path("-") else file.open("rb") as opened:
        recording = read_recording(opened if opened.seekable() else io.BytesIO(opened.read()))
    store.add(voice, recording, replace)
    print(f"{voice.name} ({recording.seconds:.1f} s) is stored in {store.folder}")


@app.command()
def remove(name: _Name, config: _ServersConfig = None) -> None:
    """Delete a stored voice."""
    _store(config).remove(name)


def _store(config: Path | None) -> "VoiceStore":
    from corestage.stack.folders import voices_folder
    from corestage.voices.store import VoiceStore

    return VoiceStore(voices_folder(flags.chosen_config(config, None).server))


def _language_tag(given: str) -> str:
    """`de-DE` for `DE_de`."""
    tag = given.strip().lower().replace("_", "-")
    if not re.fullmatch(r"([a-z]{2,3}(-[a-z0-9]{2,8})*)?", tag):
        raise InvalidRequest(f"--language takes a code such as de or de-DE, not {given!r}")
    return re.sub(r"-[a-z]{2}\b", lambda region: region[0].upper(), tag)


def _speaks(languages: Sequence[str], wanted: str) -> bool:
    """`en` and `en-GB` each fit the other, and `en-US` does not fit `en-GB`."""
    tags, asked = [f"{tag.lower().replace('_', '-')}-" for tag in languages], f"{wanted.lower()}-"
    return not wanted or any(tag.startswith(asked) or asked.startswith(tag) for tag in tags)


def _show(voices: Sequence["ListedVoice"], as_json: bool) -> None:
    if as_json:
        print(json.dumps({"voices": list(map(asdict, voices))}, indent=2))
        return
    rows = (
        (
            voice.name + " (stored)" * bool(voice.stored),
            ", ".join(voice.languages) or "-",
            str(len(voice.speakers) or 1),
            voice.model or "needs a model that clones",
        )
        for voice in voices
    )
    print_table(("Voice", "Languages", "Speakers", "Model"), rows)


def _show_published(language: str, as_json: bool) -> None:
    from corestage_stages.discovery import all_plugins

    published = (voice for plugin in all_plugins() for voice in plugin.published_voices())
    voices = [voice for voice in published if _speaks([voice.language], language)]
    if as_json:
        print(json.dumps({"voices": list(map(asdict, voices))}, indent=2))
        return
    rows = (
        (
            voice.name,
            voice.language,
            voice.quality,
            str(voice.speaker_count),
            format_size(voice.size_bytes),
            "yes" if voice.downloaded else "",
        )
        for voice in voices
    )
    print_table(("Voice", "Language", "Quality", "Speakers", "Size", "Local"), rows)
