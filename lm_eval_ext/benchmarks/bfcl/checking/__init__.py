"""Checks decoded calls against the expected ones, by BFCL's official rules."""
