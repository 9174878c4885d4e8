"""`/v1/realtime`: the events of OpenAI's Realtime API, translated to and from a dialogue."""
