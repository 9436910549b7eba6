"""WorldDreamer: a Transformer that fills in the masked tokens of a whole clip."""
