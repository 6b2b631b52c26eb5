"""Thin layers over LightGBM and JAX. What they learn is plain arrays, which need neither."""
