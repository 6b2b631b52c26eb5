"""The formula front end, with inference. Start with `quantreg`."""
