from corestage_runtime import RECOGNITION_OPTIONS, LockstepStage, model_files, recognise
from corestage_stages import Audio, Description, Segment, StageType, Word, hookimpl

CORESTAGE_API = "1.6"
FILES = ["config.json", "preprocessor_config.json", "tokenizer_config.json", "vocab.json"]


class Wav2Vec2(LockstepStage):
    def __init__(self, spec):
        from transformers import AutoModelForCTC, AutoProcessor

        folder = model_files.require(spec.model, "config.json").parent
        self.processor = AutoProcessor.from_pretrained(folder)
        self.model = AutoModelForCTC.from_pretrained(folder).requires_grad_(False)

    def describe(self):
        return Description(languages=("en",), input_sample_rate=16_000)

    def run(self, request, context):
        return recognise(self.transcribe, request, context)

    def transcribe(self, window, hints):
        inputs = self.processor(window.samples, sampling_rate=16_000, return_tensors="pt")
        odds, ids = self.model(**inputs).logits[0].softmax(-1).max(-1)  # for each 20 ms
        words = []
        for found in self.processor.decode(ids, output_word_offsets=True).word_offsets:
            first, last = int(found["start_offset"]), int(found["end_offset"])
            start, end = window.start + first / 50, window.start + last / 50
            words.append(Word(found["word"].lower(), start, end, float(odds[first:last].min())))
        if not words:
            return []
        text = " ".join(word.text for word in words)
        return [Segment(text, words[0].start, words[-1].end, "en", words=tuple(words))]


@hookimpl
def corestage_stages():
    options = RECOGNITION_OPTIONS | {"word_timestamps": "words are always timed"}
    return [StageType(kind="asr", takes=(Audio,), gives=(Segment,), load=Wav2Vec2, options=options)]


@hookimpl
def corestage_claims(config):
    return config.get("model_type") == "wav2vec2"


@hookimpl
def corestage_pull(model):
    model_files.pull_checkpoint(model, FILES)
