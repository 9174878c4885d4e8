"""whisper-large-v3-turbo beside its peers, on fewer recordings, since each takes so long."""

from corestage.bench.suite.peers import peer_versions
from corestage.bench.suite.report import OURS, reporting
from corestage.bench.suite.transcribe import ours
from corestage.bench.suite.transcribers import chapter, commands, compare, short_clips, without
from corestage.bench.suite.whisper_peers import PACKAGES, whisper_peers
from tests.support.servers import serve
from tests.support.whisper import TURBO, config_of

CLIPS = 6  # of each kind


def main() -> None:
    with (
        reporting("faster-whisper", "ctranslate2", **peer_versions(*PACKAGES)) as report,
        chapter() as recording,
        whisper_peers(TURBO) as peers,
        serve(config_of(TURBO)) as server,
    ):
        untimed = ours(server.client, timestamps=False, word_timestamps=False)
        contenders, spoken = peers.for_clips | {OURS: untimed}, commands()[::4][:CLIPS]
        slow = compare(report, "A spoken command, turbo", contenders, spoken, spoken[0])
        clips = short_clips()[::8][:CLIPS]
        compare(report, "A clip under 10 s, turbo", without(contenders, slow), clips)
        contenders = peers.for_chapter | {OURS: ours(server.client, word_timestamps=False)}
        compare(report, "A 4.5-minute recording, turbo", without(contenders, slow), [recording])


if __name__ == "__main__":
    main()
