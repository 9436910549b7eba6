"""The first stage: a tokenizer and a sequence model learn from play, end to end or in turn."""
