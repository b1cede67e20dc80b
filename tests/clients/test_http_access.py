"""The HTTP port's token and TLS with real tools, and another site's page in a real browser."""

import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import Ottla, wait_for
from harness.browser import chromium
from harness.certificates import Authority
from harness.paths import OTTLA
from harness.process import PATIENCE_SECONDS

pytestmark = pytest.mark.ottla_only

TOKEN = "a-token-for-these-tools"


def says(*command):
    command = ["env", "no_proxy=*", *command]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    return done.stdout + done.stderr


def test_curl_and_cccli_give_the_token_as_the_manual_says(tmp_path):
    with Ottla(tmp_path, {"http.token": TOKEN}) as broker:
        volumes = f"{broker.http_address}/api/v1/volumes"
        assert "needs the broker's token" in says("curl", volumes)
        assert "online" in says("curl", "-u", f":{TOKEN}", volumes)
        assert "online" in says("curl", "-H", f"Authorization: Bearer {TOKEN}", volumes)
        assert "needs the broker's token" in says("cccli", "-a", broker.http_address, "state")
        assert "ExecutorState" in says(
            "cccli", "-a", f"admin:{TOKEN}@{broker.http_address}", "state"
        )
        assert broker.metric("ottla_authentication_failures_total", method="token") == 0
        assert "the token is wrong" in says("curl", "-u", ":another", volumes)
        assert broker.metric("ottla_authentication_failures_total", method="token") == 1


def test_the_commands_trust_only_the_authority_that_they_are_given(tmp_path):
    own, other = Authority(tmp_path / "own"), Authority(tmp_path / "other", "Another")
    settings = own.broker_settings() | {"http.tls": "true", "http.token": TOKEN}
    with Ottla(tmp_path / "broker", settings) as broker:
        address = f"https://{broker.http_address}"
        volumes = partial(says, OTTLA, "volume", "list", "--admin", address, "--token", TOKEN)
        assert "online" in volumes("--ca-cert", own.certificate)
        assert "name its issuer with --ca-cert" in volumes("--ca-cert", other.certificate)
        assert "holds no PEM certificate" in volumes("--ca-cert", own.issue().key)


def test_another_sites_page_changes_nothing_in_a_browser_that_has_the_token(tmp_path):
    serve = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with (
        Ottla(tmp_path / "broker", {"http.token": TOKEN}, volumes=3) as broker,
        ThreadingHTTPServer(("127.0.0.1", 0), serve) as site,
        chromium() as browser,
    ):
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = browser.new_page(http_credentials={"username": "", "password": TOKEN})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        route = f"http://{broker.http_address}/api/v1/volumes/1/offline"
        options = "{method: 'POST', mode: 'no-cors', credentials: 'include'}"
        post = f"route => fetch(route, {options}).catch(String)"

        page.goto(f"http://{broker.http_address}/")
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        page.evaluate(post, route)
        site.shutdown()
        wait_for("the refusal", lambda: "no requests from other sites" in broker.log())
        assert broker.metric("ottla_offline_volumes") == 0

        page.goto(f"http://{broker.http_address}/")
        page.evaluate(post, route)
        wait_for("its own page's request", lambda: broker.metric("ottla_offline_volumes") == 1)
