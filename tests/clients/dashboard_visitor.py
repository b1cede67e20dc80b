"""Uses the dashboard, and notices what a page must not do. And a proxy to go through."""

import re
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

from harness.process import PATIENCE_SECONDS


class Visitor:
    def __init__(self, page):
        self.page, self.faults, self.requests, self.base = page, [], [], None
        # The browser logs each request that is refused or fails, which some tests bring about.
        self.expects_failures = False
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("console", self._log)
        page.on("pageerror", self.faults.append)
        page.on("dialog", self.faults.append)
        page.on("request", lambda request: self.requests.append(request.url))

    def _log(self, message):
        if not (self.expects_failures and message.text.startswith("Failed to load resource")):
            self.faults.append(message.text)

    def open(self, broker, view="", **query):
        self.base = self.base or f"http://{broker.http_address}/"
        self.page.goto(f"{self.base}#/{view}?{urlencode(query)}")

    def card(self, title):
        return self.page.locator(f'section[aria-label="{title}"]')

    def click(self, name, within="body"):
        self.page.locator(within).locator("a, button").get_by_text(name, exact=True).first.click()

    def await_refresh(self):
        for _ in range(2):
            self.page.wait_for_event("request", lambda it: it.url.endswith("/overview"))

    def check(self):
        assert self.faults == []
        assert [url for url in self.requests if not url.startswith(self.base)] == []
        assert self.page.locator("body :is(img, script)").count() == 0
        hidden = re.compile("[\x00-\x1f\N{RIGHT-TO-LEFT OVERRIDE}]")
        assert not hidden.search(self.page.locator("main").text_content() + self.page.title())


@contextmanager
def proxy(broker, prefix):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with closing(HTTPConnection(broker.http_address)) as http:
                http.request("GET", self.path.removeprefix(prefix), headers=dict(self.headers))
                reply = http.getresponse()
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    self.send_header(name, value)
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(reply.read())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}/"
        finally:
            server.shutdown()
