"""The core: it knows no concrete model, simulator or data set."""
