"""Builds the report: one self-contained HTML page about one or several runs."""
