"""Fill gaps with draws from conditional distributions, and pool the analyses."""
