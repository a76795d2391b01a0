"""The error for a failure that is not the plan's fault."""


class Outage(Exception):
    """A key, a service, a model or a media file that a tool needs is unavailable. The message holds no key."""
