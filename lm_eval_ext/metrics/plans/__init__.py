"""Reads tool-use plans in the forms of the m&ms benchmark, and compares them."""
