"""`corestage plugins`."""

from corestage.cli.terminal import print_table


def plugins() -> None:
    """List the installed plugins, their stages and options, and any that failed to load."""
    from corestage_stages.discovery import all_plugins

    found = all_plugins()
    stages = [(plugin, stage) for plugin in found for stage in plugin.stages]
    print_table(
        ("Plugin", "From", "Kind", "Precisions"),
        ((p.name, p.distribution, s.kind, ", ".join(s.precisions)) for p, s in stages),
    )
    print()
    print_table(
        ("Plugin", "Option", "Meaning"),
        ((p.name, *option) for p, s in stages for option in s.options.items()),
    )
    print()
    settings = {(p.name, *setting): None for p, s in stages for setting in s.settings.items()}
    print_table(("Plugin", "Setting", "Meaning"), settings)
    for plugin in found:
        if plugin.error:
            print(f"\n{plugin.name} ({plugin.distribution}) failed to load: {plugin.error}")
