"""Finds, downloads and reads BFCL's questions and answers."""
