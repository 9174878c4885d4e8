"""A plugin that cannot load. It is installed in every test, and must disturb none of them."""

raise ImportError("libmissing.so is not installed")
