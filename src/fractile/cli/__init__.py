"""The command line. It has no statistics of its own."""
