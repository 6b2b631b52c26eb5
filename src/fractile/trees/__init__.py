"""The tree engine: arrays in, arrays out. Start with `layout`, then `forest`."""
