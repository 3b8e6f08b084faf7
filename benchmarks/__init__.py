"""Our code beside the fastest peer, in one run, on the same input and with equal results."""
