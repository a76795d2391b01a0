import socket
from ipaddress import ip_address

import pytest

from lm_eval_ext.benchmarks.bfcl.tools import public_web
from lm_eval_ext.benchmarks.bfcl.tools.web_search import WebSearchAPI
from support.bfcl import loopback

WEB = WebSearchAPI("unused", show_snippet=True)
PAGE = "<h1>Tea</h1><script>hidden()</script><style>p {}</style><p>Café</p>"
PRIVATE = "127.0.0.1 10.1.2.3 172.16.0.9 192.168.7.7 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.9"
PRIVATE_6 = "::1 :: fe80::1 fd00::1 ff0e::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"


@pytest.mark.parametrize("address", [*PRIVATE.split(), *PRIVATE_6.split()])
def test_an_address_off_the_public_web_is_known_as_such(address):
    assert not public_web.is_public(ip_address(address))


def test_ordinary_addresses_are_public():
    assert all(public_web.is_public(ip_address(address)) for address in ("93.184.216.34", "2606:2800:220:1::1"))


@pytest.mark.parametrize(
    "url", ["http://localhost/", "https://2130706433/", "http://[::1]:81/", "http://a.test@127.1/", "file:///notes.txt"]
)
def test_a_private_url_is_refused_without_a_connection(url, monkeypatch):
    monkeypatch.setattr(socket, "socket", lambda *_, **__: pytest.fail("a socket was task"))
    error = WEB.fetch_url_content(url)["error"]
    assert "not a public address" in error or "only http" in error


def test_one_private_address_among_a_names_addresses_refuses_it(monkeypatch):
    found = [(0, 0, 0, "", (address, 80)) for address in ("93.184.216.34", "10.0.0.1")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    with pytest.raises(ValueError, match="not a public address"):
        public_web.public_address("mixed.test", 80)


@pytest.fixture
def site(monkeypatch):
    """A loopback server, which the name `site.test` alone may reach."""
    checked = public_web.public_address
    monkeypatch.setattr(public_web, "public_address", lambda h, p: "127.0.0.1" if h == "site.test" else checked(h, p))
    monkeypatch.setattr(public_web, "MAX_PAGE_BYTES", 1000)
    pages = {"/": (200, PAGE), "/moved": (302, "", {"Location": "/"}), "/big": (200, "x" * 10**4), "/gone": (404, "")}
    with loopback(lambda path, _: pages[path]) as url:
        pages |= {"/inward": (302, "", {"Location": url}), "/loop": (302, "", {"Location": "/loop"})}
        yield url.replace("127.0.0.1", "site.test")


def test_a_page_is_read_in_three_modes(site):
    read = {mode: WEB.fetch_url_content(f"{site}/moved", mode)["content"] for mode in ("raw", "markdown", "truncate")}
    assert read == {"raw": PAGE, "markdown": "# Tea\n\nCafé\n\n", "truncate": "Tea\nCafé"}
    assert len(WEB.fetch_url_content(f"{site}/big")["content"]) == 1000


@pytest.mark.parametrize(("path", "problem"), [("inward", "not a public"), ("loop", "redirects"), ("gone", "404")])
def test_redirects_are_checked_and_errors_reach_the_model(site, path, problem):
    assert problem in WEB.fetch_url_content(f"{site}/{path}")["error"]
