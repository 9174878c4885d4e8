"""All benchmark code: the measurements, the `commands` that users run, and our own `suite`."""
