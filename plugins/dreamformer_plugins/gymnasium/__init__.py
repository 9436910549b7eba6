"""Any environment that is registered with Gymnasium, as a benchmark."""
