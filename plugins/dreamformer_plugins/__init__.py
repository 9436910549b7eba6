"""The parts that ship with DreamFormer. Each loads through its own entry point."""
