"""Training a network with Lightning, in one process or several."""
