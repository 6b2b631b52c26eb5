"""Random effects for clustered rows. Start with `mixed_quantreg`."""
