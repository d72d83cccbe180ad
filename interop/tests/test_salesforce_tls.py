"""The Salesforce client over real TLS, directly and through a proxy."""

import json
import select
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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


class Proxy(BaseHTTPRequestHandler):
    """Tunnels to a port on loopback."""

    def do_CONNECT(self):
        self.server.seen.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.seen = []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_https_follows_the_certificate_and_proxy_variables(howdah, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=org"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    )
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True)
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
