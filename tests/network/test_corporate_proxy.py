"""Outgoing connections use the proxy that the caller's environment names."""

import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.network.client.parent_proxy import ParentProxyError, parent_proxy_for
from network.harness import NAMES, Running, echoes
from support.servers import CorporateProxy, SocksProxy, TcpServer, closed_port, read_all, read_head

LOGIN, IN_URL = "DOM\\me:p@ss:w/rd", "DOM%5Cme:p%40ss:w%2Frd"
SECRETS = ("p@ss", "p%40ss", base64.b64encode(LOGIN.encode()).decode())


def via(server, login=IN_URL, scheme="http"):
    url = f"{scheme}://{f'{login}@' if login else ''}127.0.0.1:{server.port}"
    return {"HTTPS_PROXY": url, "HTTP_PROXY": url}


def assert_no_secret(*things):
    assert not [secret for secret in SECRETS if secret in repr(things)]


def test_connect_goes_there_with_the_targets_name_and_port(start, echo):
    corporate = start(CorporateProxy({"far.test:8443": echo.port}, LOGIN))
    proxy = start(Running("far.test:8443", environ=via(corporate)))
    assert echoes(start(proxy.tunnel("far.test:8443")))
    assert echoes(start(proxy.socks("far.test", 8443)[1]))
    assert proxy.connect("other.test:8443").status == 403
    assert corporate.seen == [("CONNECT", "far.test:8443")] * 2
    assert "far.test" not in proxy.looked_up


def test_a_socks_proxy_serves_every_kind_of_client(start, web):
    corporate = start(SocksProxy({"far.test:80": web.port}, LOGIN))
    environ = {"all_proxy": via(corporate, scheme="socks5h")["HTTP_PROXY"]}
    proxy = start(Running("far.test", environ=environ))
    assert proxy.get("http://far.test/").body == b"hello\n"
    start(proxy.tunnel("far.test:80"))
    assert "refused far.test:443" in proxy.connect("far.test:443").reason
    assert corporate.seen == ["far.test:80", "far.test:80", "far.test:443"]


def test_what_the_server_says_first_is_not_lost_in_the_handshake(start):
    corporate = start(TcpServer(lambda s: (read_head(s), s.sendall(b"HTTP/1.0 200 OK\n\nSSH-2.0"))))
    proxy = start(Running("far.test:22", environ=via(corporate)))
    assert read_all(start(proxy.tunnel("far.test:22"))) == b"SSH-2.0"


@pytest.mark.parametrize("login", [LOGIN, None])
def test_plain_http_goes_there_as_plain_http(start, web, login):
    corporate = start(CorporateProxy({"far.test:80": web.port}, login))
    proxy = start(Running("far.test", environ=via(corporate, login and IN_URL)))
    assert proxy.get("http://far.test/").body == b"hello\n"
    assert corporate.seen == [("GET", "http://far.test/")]
    missing = proxy.get("http://far.test/missing")
    assert (missing.status, missing.body) == (404, b"" if login else b"no such page\n")


def test_an_error_page_does_not_bring_the_password_in(start):
    corporate = start(CorporateProxy({}, LOGIN))
    proxy = start(Running("far.test", environ=via(corporate)))
    requests = (b"GET http://far.test/", b"CONNECT far.test:443", b"TRACE http://far.test/")
    answers = [read_all(start(proxy.open(line + b" HTTP/1.0\r\n\r\n"))) for line in requests]
    assert [answer.split()[1] for answer in answers] == [b"403", b"502", b"501"]
    assert proxy.warnings == ["the proxy in HTTPS_PROXY refused far.test:443 (403)"]
    assert_no_secret(answers, proxy.events)


@pytest.mark.parametrize(("kind", "scheme"), [(CorporateProxy, "http"), (SocksProxy, "socks5")])
def test_a_wrong_password_is_a_warning_that_names_the_variable(start, kind, scheme):
    proxy = start(Running("far.test", environ=via(start(kind({}, "a:b")), scheme=scheme)))
    answers = [proxy.connect("far.test:443"), proxy.get("http://far.test/")] * 2
    assert {answer.status for answer in answers} == {502}
    assert proxy.warnings == [
        f"the proxy in {name} wants a valid user and password in its URL"
        for name in ("HTTPS_PROXY", "HTTP_PROXY")
    ]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://{login}@127.0.0.1:{closed}", "cannot reach the proxy in HTTPS_PROXY"),
        ("http://{login}@127.0.0.1:{echo}", "does not speak http"),
        ("https://{login}@127.0.0.1:{echo}", "cannot use"),
        ("http://{login}", "is not a proxy URL"),
        ("socks5://{login}" + "x" * 255 + "@127.0.0.1:{echo}", "255 bytes"),
    ],
)
def test_a_proxy_that_cannot_be_used_is_never_passed_by(start, web, echo, url, cause):
    url = url.format(login=IN_URL, closed=start(closed_port()), echo=echo.port)
    proxy = start(Running(f"allowed.test:{web.port}", environ={"HTTPS_PROXY": url}))
    answer = proxy.connect(f"allowed.test:{web.port}")
    assert (answer.status, web.connections) == (502, 0)
    assert cause in answer.reason
    assert cause in proxy.warnings[0]
    assert_no_secret(answer.body, proxy.events)


def test_no_proxy_and_the_loopback_go_direct_and_still_need_a_rule(start, echo):
    corporate = start(CorporateProxy({}))
    targets = [f"{host}:{echo.port}" for host in ("allowed.test", "localhost")]
    proxy = start(Running(*targets, environ=via(corporate) | {"NO_PROXY": "x.org, .test"}))
    assert all(echoes(start(proxy.tunnel(target))) for target in targets)
    assert proxy.connect(f"other.test:{echo.port}").status == 403
    assert corporate.connections == 0


def test_under_full_what_is_known_to_be_private_is_not_passed_to_it(start, echo):
    corporate = start(CorporateProxy({f"far.test:{echo.port}": echo.port}))
    proxy = start(Running(mode="full", environ=via(corporate), names=NAMES))
    for host in ("allowed.test", "intranet", "wiki.internal", "127.0.0.1"):
        assert "private_address" in proxy.connect(f"{host}:{echo.port}").reason
    assert (corporate.connections, proxy.warnings) == (0, [])
    assert echoes(start(proxy.tunnel(f"far.test:{echo.port}")))
    assert "does not resolve here" in proxy.warnings[0]


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("*", "a.example.com", True),
        ("example.com", "example.com", True),
        ("example.com", "a.example.com", True),
        ("example.com", "badexample.com", False),
        ("a.org , .Example.COM", "a.example.com", True),
        ("a.org *.example.com", "a.example.com", True),
        ("example.com:443", "example.com", True),
        ("example.com:8443", "example.com", False),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8,fd00::/8", "11.1.2.3", False),
        ("10.0.0.0/8", "example.com", False),
        ("fd00::1", "fd00::1", True),
        ("[fd00::1]:443", "fd00::1", True),
        (",,<local>,.,10.0.0.0/99", "example.com", False),
    ],
)
def test_the_forms_of_no_proxy(no_proxy, host, direct):
    environ = {"https_proxy": "proxy.test:3128", "no_proxy": no_proxy}
    assert (parent_proxy_for(environ, host, 443, tls=True) is None) == direct


def test_which_variable_counts():
    def chosen(tls, **environ):
        upstream = parent_proxy_for(environ, "example.com", 443, tls=tls)
        return upstream and upstream.host

    assert chosen(True, https_proxy="a", HTTPS_PROXY="b", ALL_PROXY="c") == "a"
    assert chosen(True, https_proxy="", HTTPS_PROXY=" http://b/\r", ALL_PROXY="c") == "b"
    assert chosen(False, HTTPS_PROXY="b", ALL_PROXY="c") == "c"
    assert chosen(True, HTTP_PROXY="b") is None


@given(st.text("hp:/@%[]5 .#\n\udcff", max_size=12), st.text("a1:/[]. ", max_size=8), st.text())
def test_no_setting_crashes_or_shows_its_password(before, after, no_proxy):
    environ = {"https_proxy": f"{before}me:hunter2@{after}", "no_proxy": no_proxy}
    try:
        shown = repr(parent_proxy_for(environ, "example.com", 443, tls=True))
    except ParentProxyError as error:
        shown = str(error)
    assert "hunter2" not in shown
