"""Fakes, servers and small models that several test files share."""
