"""What the stack itself costs: time per chunk, time to start, and CPU when idle."""

import time

import psutil

from benchmarks.measuring import print_machine, spread
from tests.support.servers import serve, toy_config
from tests.support.site.toy_plugin import clock

IDLE_SECONDS = 30


def chunk_delays() -> list[float]:
    """Milliseconds from a frame's making until the client has its audio, with a free vocoder.

    That covers all four gRPC hops and both stage hosts, so it is more than the orchestrator adds.
    """
    with serve(toy_config()) as server:
        options = {"clock": True, "repeat": 500, "pause": 0.02}
        chunks = server.client.speak("tick", options=options)
        return [(clock() - audio.span.start) % 2**32 / 1000 for audio in chunks]


def main() -> None:
    starts = []
    for _ in range(6):  # the first fills the caches
        began = time.perf_counter()
        with serve():
            starts.append(time.perf_counter() - began)
    with serve() as server:
        list(server.client.transcribe(list(server.client.speak("The kettle is on."))))
        parent = psutil.Process(server.process.pid)
        family = [parent, *parent.children()]
        before = sum(sum(process.cpu_times()[:2]) for process in family)
        time.sleep(IDLE_SECONDS)
        used = sum(sum(process.cpu_times()[:2]) for process in family) - before
        memory = sum(process.memory_full_info().pss for process in family)
    delays = chunk_delays()

    print_machine("grpcio")
    print(f"a chunk, from first stage to client  {spread(delays, 2)} ms")
    print(f"warm start of the default preset     {spread(starts[1:], 1)} s")
    print(
        f"idle, all {len(family)} processes                {100 * used / IDLE_SECONDS:.2f}% of a core"
    )
    print(f"memory (PSS)                         {memory / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
