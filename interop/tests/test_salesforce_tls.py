"""The Salesforce client over real TLS, directly and through a proxy."""

import json
import ssl
from http.server import BaseHTTPRequestHandler

from interop.tls import Proxy, self_signed, serving


class Org(BaseHTTPRequestHandler):
    """Just enough for `schema`: the stand-in itself speaks no TLS."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        url = f"https://{self.headers['Host']}"
        self.answer({"access_token": "t", "instance_url": url, "id": f"{url}/id/00D/005"})

    def do_GET(self):
        note = {"name": "Note", "fields": [{"name": "Id", "type": "id"}]}
        self.answer(note if self.path.endswith("/describe") else [{"version": "68.0"}])

    def answer(self, body):
        self.server.seen.append(self.path)
        text = json.dumps(body).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


def test_https_follows_the_certificate_and_proxy_variables(howdah, tmp_path):
    certificate, key = self_signed(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    with serving(Org, tls) as org, serving(Proxy) as proxy:
        host = f"127.0.0.1:{org.server_port}"
        schema = ["salesforce", "schema", "-a", host, "--client-id=a", "--client-secret=b", "Note"]
        proxied = {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.server_port}", "NO_PROXY": "none"}

        assert "SSL_CERT_FILE" in howdah(*schema, env=proxied, code=1).stderr
        assert org.seen == []

        proxy.seen.clear()
        trusting = {**proxied, "SSL_CERT_FILE": str(certificate)}
        assert json.loads(howdah(*schema, env=trusting).stdout)["name"] == "Note"
        assert proxy.seen == [host] * 3

        howdah(*schema, env={**trusting, "NO_PROXY": "127.0.0.1"})
        assert (len(proxy.seen), len(org.seen)) == (3, 6)
