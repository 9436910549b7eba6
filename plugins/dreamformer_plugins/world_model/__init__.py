"""The first stage: a tokenizer and a sequence model, trained end to end on play."""
