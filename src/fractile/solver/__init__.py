"""The exact linear solver: arrays in, arrays out. Start with `problem`, then `exact`."""
