"""Reads the versions of installed libraries without importing them."""

from importlib import metadata

# Intel publishes some libraries under several names.
_DISTRIBUTIONS = {
    "neural-compressor": ("neural-compressor-pt", "neural-compressor"),
    "habana-bridge": ("habana-torch-plugin",),
}


def installed(library: str) -> str | None:
    names = _DISTRIBUTIONS.get(library, (library,))
    return next((found.version for name in names for found in metadata.distributions(name=name)), None)
