import subprocess
import sys
from ipaddress import IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrun.errors import Rejected
from agentrun.network.hosts import authority, canonical, is_public, split_authority
from agentrun.network.rules import PRESETS, NetworkPolicy, parse_rules

labels = st.from_regex(r"[a-w][a-z0-9-]{0,8}", fullmatch=True)
names = st.lists(labels, min_size=1, max_size=4).map(".".join)
ports = st.integers(1, 65535)
hostlike = st.text("abX019.:*[]%@/-_ \n\0é。ß１", max_size=16) | st.text(max_size=16)


def allowing(*rules):
    return NetworkPolicy.of(None, rules)


def test_the_default_allows_nothing_and_a_host_implies_custom():
    assert allowing().mode == "none"
    assert allowing().grant("example.com", 443) is None
    assert allowing("example.com").mode == "custom"


@pytest.mark.parametrize(
    ("rule", "host", "port", "grant"),
    [
        ("example.com", "example.com", 80, "exact"),
        ("example.com", "example.com", 443, "exact"),
        ("example.com", "example.com", 22, None),
        ("example.com", "www.example.com", 443, None),
        ("example.com:22", "example.com", 22, "exact"),
        ("example.com:22", "example.com", 443, None),
        ("*.example.com", "a.b.example.com", 443, "public"),
        ("*.example.com", "example.com", 443, None),
        ("*.example.com", "badexample.com", 443, None),
        ("*.example.com:8443", "a.example.com", 443, None),
        ("10.0.0.5:5432", "10.0.0.5", 5432, "exact"),
        ("[fd00::5]:5432", "fd00::5", 5432, "exact"),
        ("localhost:3000", "::1", 3000, "exact"),
        ("localhost:3000", "app.localhost", 3000, "exact"),
        ("localhost:3000", "127.0.0.2", 3000, None),
        ("*.localhost:3000", "app.localhost", 3000, "public"),
    ],
)
def test_what_a_rule_covers(rule, host, port, grant):
    assert allowing(rule).grant(host, port) == grant


def test_full_allows_public_addresses_on_any_port_and_exact_rules_still_count():
    policy = NetworkPolicy.of("full", ["db.internal:5432"])
    assert policy.grant("example.com", 22) == "public"
    assert policy.grant("db.internal", 5432) == "exact"
    assert policy.grant("db.internal", 22) == "public"


def test_a_runtimes_own_hosts_are_allowed_in_every_mode_and_are_not_listed():
    policy = NetworkPolicy.of("none", [], ["api.example.com"])
    assert policy.grant("api.example.com", 443) == "exact"
    assert policy.allow == ()


def test_rules_are_listed_once_in_one_spelling():
    policy = allowing(" Example.COM. ", "example.com", "Bücher.example", "FD00:0::5", "@PyPI\r")
    assert policy.allow == (
        "example.com",
        "xn--bcher-kva.example",
        "[fd00::5]",
        "pypi.org",
        "files.pythonhosted.org",
    )


@pytest.mark.parametrize(
    ("preset", "host"),
    [
        ("@pypi", "files.pythonhosted.org"),
        ("@npm", "registry.npmjs.org"),
        ("@crates", "static.crates.io"),
        ("@go", "sum.golang.org"),
        ("@github", "raw.githubusercontent.com"),
    ],
)
def test_a_preset_covers_its_hosts_and_no_other_presets(preset, host):
    assert [name for name in PRESETS if allowing(name).grant(host, 443)] == [preset]


def test_rules_for_the_loopback_become_host_ports():
    rules = ("localhost:9", "127.0.0.1:7", "[::1]:8", "app.localhost:6", "*.localhost:5", "a.b:4")
    assert allowing(*rules).host_ports == (6, 7, 8, 9)
    assert allowing("localhost").host_ports == (80, 443)
    assert NetworkPolicy.of("full", []).host_ports == ()


@pytest.mark.parametrize(
    ("mode", "rules", "advice"),
    [
        ("custom", [], "add --allow-host"),
        ("none", ["a.com"], "contradicts"),
        ("ful", [], "did you mean 'full'"),
        (None, ["@pipy"], "@pypi"),
        (None, ["https://pypi.org/simple"], "write 'pypi.org'"),
        (None, ["a.com,b.com"], "repeat --allow-host"),
        (None, ["10.0.0.0/8"], "no range"),
        (None, ["*"], "--network full"),
        (None, [".example.com"], "*.DOMAIN"),
        (None, ["api.*.com"], "*.DOMAIN"),
        (None, ["*.1.2.3.4"], "takes a domain"),
        (None, ["a.com:0"], "1 to 65535"),
        (None, ["a.com:65536"], "1 to 65535"),
        (None, ["a.com:*"], "one port"),
        (None, ["010.0.0.1"], "read as 8.0.0.1"),
        (None, ["8080"], "localhost:8080"),
        (None, ["::1:8080"], "[IPV6]:PORT"),
        (None, ["faß.de"], "xn--"),
        (None, [""], "write HOST"),
    ],
)
def test_a_mistake_is_rejected_with_its_fix(mode, rules, advice):
    with pytest.raises(Rejected) as error:
        NetworkPolicy.of(mode, rules)
    assert advice in str(error.value)


@pytest.mark.parametrize(
    "rule", ["https://me:hunter2@a.com/", "me:hunter2@a.com", "https://a.com/?token=hunter2"]
)
def test_a_rejection_does_not_repeat_a_password(rule):
    with pytest.raises(Rejected) as error:
        allowing(rule)
    assert "hunter2" not in str(error.value)


@given(hostlike)
def test_any_text_is_a_rule_that_reads_back_the_same_or_a_rejection_of_one_line(text):
    try:
        policy = allowing(text)
    except Rejected as error:
        assert str(error).isprintable()
    else:
        assert allowing(*policy.allow) == policy


@given(names, names, labels, ports)
def test_a_wildcard_covers_exactly_the_names_below_its_domain(domain, below, glued, port):
    policy = allowing(f"*.{domain}:{port}")
    assert policy.grant(f"{below}.{domain}", port) == "public"
    assert policy.grant(f"{below}.{domain}", port % 65535 + 1) is None
    for host in (domain, glued + domain, f"{below}.{domain}.xyz"):
        assert policy.grant(host, port) is None


@given(hostlike | names | st.ip_addresses().map(str), ports)
def test_a_canonical_host_is_safe_in_a_header_and_keeps_its_spelling(text, port):
    try:
        host = canonical(text)
    except ValueError:
        return
    assert set(host) <= set("abcdefghijklmnopqrstuvwxyz0123456789.:_-")
    assert split_authority(authority(host, port)) == (host, port)


@given(st.ip_addresses(v=4))
def test_every_spelling_of_an_address_is_judged_as_that_address(address):
    number = int(address)
    octal = ".".join(f"0{part:o}" for part in address.packed)
    short = f"{number >> 24}.{number & 0xFFFFFF}"
    for spelling in (str(number), hex(number), octal, short, f"{address}.", f"::ffff:{address}"):
        assert canonical(spelling) == str(address)
    assert is_public(IPv6Address(f"64:ff9b::{address}")) == is_public(address)


@given(st.ip_addresses())
def test_nothing_that_python_calls_local_is_public(address):
    if address.is_loopback or address.is_link_local or address.is_multicast or address.is_private:
        assert not is_public(address)


def test_which_addresses_are_public():
    private = "0.0.0.0 10.1.1.1 100.64.0.1 127.9.9.9 169.254.1.1 172.31.255.255 192.168.0.1"
    private += " 255.255.255.255 :: ::1 ::10.0.0.1 fc00::1 fe80::1 ff02::1 2002:a00:1:: 2001::1"
    public = "1.0.0.1 100.128.0.1 172.32.0.1 223.255.255.255 2600::1 64:ff9b::1.0.0.1"
    everything = f"{private} {public}".split()
    assert [each for each in everything if is_public(ip_address(each))] == public.split()


def test_reading_the_rules_loads_nothing_slow():
    code = (
        "import sys; from agentrun.network.rules import NetworkPolicy as P; P.of(None, ['@pypi']);"
        "print(sorted({'asyncio', 'h11', 'ssl'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("mode", "allow", "option"),
    [
        ("ful", [], "network"),
        ("custom", [], "network"),
        ("none", ["example.com"], "network"),
        (None, ["https://example.com"], "allow_host"),
    ],
)
def test_a_rejection_names_its_option(mode, allow, option):
    with pytest.raises(Rejected) as caught:
        NetworkPolicy.of(mode, allow)
    assert caught.value.option == option


def test_rules_of_another_option_are_rejected_under_its_flag():
    with pytest.raises(Rejected, match=r"^--setup-allow-host.*repeat --setup-allow-host") as caught:
        parse_rules(["a.example,b.example"], "setup_allow_host")
    assert caught.value.option == "setup_allow_host"
