"""Recordings with transcripts, and how far a transcript is from one."""

import json
import os
import re
from pathlib import Path

import jiwer

VARIABLE = "CORESTAGE_SPEECH_DATA"


def speech_folder():
    return Path(os.environ[VARIABLE]).resolve() if os.environ.get(VARIABLE) else None


def recordings(manifest):
    """The lines of a manifest, each with the full path of its audio."""
    lines = map(json.loads, manifest.read_text().splitlines())
    return [line | {"audio": manifest.parent / line["audio"]} for line in lines]


def words(text):
    """Lower case, without punctuation, and with titles spelled as LibriSpeech spells them."""
    plain = re.findall(r"[\w']+", text.lower().replace("’", "'"))
    return " ".join({"mr": "mister", "mrs": "missus"}.get(word, word) for word in plain)


def word_errors(references, transcripts):
    """Percent, pooled."""
    return 100 * jiwer.wer([words(text) for text in references], [words(t) for t in transcripts])
