"""The judge: a learnt reward that says whether a sentence has been carried out."""
