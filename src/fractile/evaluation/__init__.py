"""Judge a model on held-out rows."""
