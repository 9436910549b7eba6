"""`dreamformer bench`: each fast path, timed beside its plain baseline."""
