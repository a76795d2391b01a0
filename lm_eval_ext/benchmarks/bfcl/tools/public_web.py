"""Fetches a page that a model chose. It connects only to public addresses, and checks again after each redirect."""

import socket
import time
from email.message import Message
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urljoin

import urllib3

MAX_PAGE_BYTES = 5 * 2**20
MAX_REDIRECTS = 10
SECONDS = 20
# Many sites turn away a client that does not look like a browser.
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; lm-eval-ext)", "Accept": "text/html,*/*;q=0.8"}
_GLOBAL_UNICAST = ip_network("2000::/3")


def is_public(address: IPv4Address | IPv6Address) -> bool:
    # Other IPv6 ranges, and these two tunnels, can carry a private IPv4 address inside.
    if isinstance(address, IPv6Address) and (address not in _GLOBAL_UNICAST or address.sixtofour or address.teredo):
        return False
    return address.is_global and not address.is_multicast


def public_address(host: str, port: int) -> str:
    addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    if not all(is_public(ip_address(address)) for address in addresses):
        raise ValueError(f"{host} is not a public address")
    return min(addresses, key=lambda address: ":" in address)


def fetch_page(url: str) -> str:
    deadline = time.monotonic() + 3 * SECONDS
    for _ in range(MAX_REDIRECTS + 1):
        parts = urllib3.util.parse_url(url)
        if parts.scheme not in ("http", "https") or not parts.host:
            raise ValueError("only http and https addresses are fetched")
        host, port = parts.host.strip("[]"), parts.port or {"http": 80, "https": 443}[parts.scheme]
        # The connection goes to the address that was checked, so a second look-up cannot change it.
        address = public_address(host, port)
        pool = (
            urllib3.HTTPSConnectionPool(address, port, server_hostname=host, assert_hostname=host)
            if parts.scheme == "https"
            else urllib3.HTTPConnectionPool(address, port)
        )
        headers = {**_HEADERS, "Host": parts.netloc or host}
        options = {"redirect": False, "retries": False, "timeout": SECONDS, "preload_content": False}
        with pool, pool.urlopen("GET", parts.request_uri, headers=headers, **options) as response:  # type: ignore[arg-type]
            if not (location := response.get_redirect_location()):
                return _text(response, deadline)
        url = urljoin(url, location)
    raise ValueError(f"it redirects more than {MAX_REDIRECTS} times")


def _text(response: urllib3.BaseHTTPResponse, deadline: float) -> str:
    if response.status >= 400:
        raise ValueError(f"HTTP {response.status} {response.reason}")
    body = bytearray()
    while len(body) < MAX_PAGE_BYTES and (chunk := response.read1(2**16, decode_content=True)):
        body += chunk
        if time.monotonic() > deadline:
            raise ValueError("the page is too slow")
    header = Message()
    header["Content-Type"] = response.headers.get("Content-Type", "")
    return body[:MAX_PAGE_BYTES].decode(header.get_content_charset("utf-8"), errors="replace")
