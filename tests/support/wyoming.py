"""A Wyoming client, made of its makers' own."""

import asyncio

from wyoming.client import AsyncTcpClient


def exchange(server, *script):
    """Sends each message. At the name of a type, reads until such an event has come."""

    async def run():
        events = []
        async with AsyncTcpClient("127.0.0.1", server.wyoming_port) as client:
            for line in script:
                if not isinstance(line, str):
                    await client.write_event(line.event())
                    continue
                while (event := await client.read_event()).type != line:
                    events.append(event)
                events.append(event)
        return events

    return asyncio.run(run())
