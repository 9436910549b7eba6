"""The `dreamformer` command: parse, call the core, print."""
