from contextlib import suppress

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from remit.policies.hosts import canonical, host_of
from tests.policies.judging import action, call, judge_of, rule


def get(url):
    return call("native-web.web_get", url=url)


@pytest.mark.parametrize(
    ("listed", "host"),
    [
        ("a.test", "a.test\u3002"),
        ("a.test", "b\uff0eA.test.:80"),
        ("faß.test", "xn--fa-hia.test"),
        ("xn--fa-hia.test", "faß.test"),
        ("192.0.2.8", "[::ffff:192.0.2.8]"),
        ("192.0.2.8", "[::FFFF:c000:208]:80"),
        ("192.0.2.8", "3221225992"),
        ("192.0.2.8", "0xc0.0.520"),
        ("[2001:db8::1]", "[2001:DB8:0::0001]"),
    ],
)
def test_a_deny_holds_however_the_host_is_spelt(listed, host):
    judge = judge_of(rule("deny", "host", listed), default_action="allow")
    assert action(judge, get(f"http://{host}/")) == "deny"
    assert action(judge, get("http://fass.test/")) == "allow"


@pytest.mark.parametrize(
    "url",
    [
        *("http://b.test\\@a.test/", "http://%62.a.test/", "http://\uff41.test/", "http:/a.test"),
        *("http://b..a.test/", "http://a.test:x/", "http://[::1%25lo]/", "http://1.2.3.4.5/"),
        "http://[",
    ],
)
def test_a_host_that_cannot_be_read_with_certainty_gets_no_allow(url):
    assert action(judge_of(rule("allow", "host", "a.test,::1")), get(url)) == "approve"
    for word in ("approve", "deny"):
        judge = judge_of(rule(word, "host", "other.test"), default_action="allow")
        assert action(judge, get(url)) == word


@given(st.lists(st.sampled_from([*"aB1.:@/\\#?[]%ßé \u3002", "::1", "0x", "test"]), max_size=7))
def test_a_host_that_is_read_is_the_one_that_the_client_would_reach(pieces):
    url = "http://" + "".join(pieces) + "/"
    if found := host_of(url):
        with suppress(httpx2.InvalidURL):
            assert canonical(httpx2.URL(url).raw_host.decode()) == found
