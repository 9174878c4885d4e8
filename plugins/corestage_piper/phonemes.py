"""Text to phoneme ids, through piper-tts (GPL-3.0), which no other module imports."""

from collections.abc import Iterator

from corestage_piper.catalogue import VoiceFiles
from corestage_runtime import cache_folder, onnx_runtime
from corestage_shared.voices import ipa
from corestage_stages import InvalidRequest, Unavailable

_MOST_CHARACTERS = 10_000  # in one sentence
_MOST_PHONEMES = 400  # in one utterance: the prior's cost grows with the square of this
_EXTRAS = {"pinyin": "zh", "japanese": "ja", "thai": "th"}
_NO_BRACKETS = str.maketrans("[]\0", "() ")


def pull(voice: VoiceFiles) -> None:
    """Download the model that a pinyin voice's phonemizer needs. Others need none."""
    if _lacks_model(voice):
        list(Phonemizer(voice, may_download=True).utterances("你好"))


def _lacks_model(voice: VoiceFiles) -> bool:
    pinyin = voice.config.get("phoneme_type") == "pinyin"
    return pinyin and not (cache_folder() / "g2pW" / "g2pw.onnx").exists()


class Phonemizer:
    def __init__(self, voice: VoiceFiles, *, may_download: bool = False) -> None:
        if _lacks_model(voice) and not may_download:
            raise Unavailable(
                f"the phonemizer is not downloaded; run `corestage pull {voice.name}`"
            )
        onnx_runtime()
        from piper import PiperConfig, PiperVoice

        self.config = PiperConfig.from_dict(voice.config)
        self._piper = PiperVoice(None, self.config, download_dir=cache_folder())
        symbols = self.config.phoneme_id_map
        self.sounds = {token for symbol in symbols if symbol.isalpha() for token in symbols[symbol]}
        """The ids that are no padding, space or punctuation."""

    def tokenize(self, text: str) -> list[int]:
        return [token for ids in self.utterances(text) for token in ids]

    def utterances(self, text: str) -> Iterator[list[int]]:
        """The ids of each stretch that is spoken in one breath."""
        if len(text) > _MOST_CHARACTERS:
            raise InvalidRequest(f"a sentence may have {_MOST_CHARACTERS} characters at most")
        try:
            sentences = self._piper.phonemize(self._with_checked_ipa(text))
        except ImportError as error:
            extra = _EXTRAS.get(self.config.phoneme_type.value)
            raise Unavailable(f"this voice needs `pip install 'piper-tts[{extra}]'`") from error
        for phonemes in sentences:
            while phonemes:
                cut = len(phonemes)
                if cut > _MOST_PHONEMES:
                    gaps = [i for i in range(1, _MOST_PHONEMES) if phonemes[i - 1] == " "]
                    cut = gaps[-1] if gaps else _MOST_PHONEMES
                yield self._piper.phonemes_to_ids(phonemes[:cut])
                phonemes = phonemes[cut:]

    def _with_checked_ipa(self, text: str) -> str:
        """piper-tts reads double brackets itself, so no others are left."""
        parts = ipa.parts(text, self.config.espeak_voice)
        return "".join(words.translate(_NO_BRACKETS) + self._block(own) for words, own in parts)

    def _block(self, phonemes: str) -> str:
        if not phonemes:
            return ""
        if self.config.phoneme_type.value != "espeak":
            raise InvalidRequest("this voice takes no phonemes, as it was not trained on IPA")
        known = self.config.phoneme_id_map
        ipa.check_sounds(phonemes, known)
        return f"[[{''.join(symbol for symbol in phonemes if symbol in known)}]]"
