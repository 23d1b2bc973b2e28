"""A throwaway nginx on loopback, which ends TLS with a certificate of the test's own."""

import os
import shutil
import socket
import ssl
import subprocess
from contextlib import contextmanager

import trustme

from tests.support.process import wait_until

MISSING = (
    "nginx is not installed. Install it (Debian: apt-get install nginx; "
    "macOS: brew install nginx) to run these tests."
)

_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate server.pem;
        ssl_certificate_key server.pem;
        {directives}
    }}
}}
"""


def find_nginx():
    return shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def running_nginx(folder, port, directives):
    """Run a server with these directives, and yield a client's TLS context that trusts it."""
    folder.mkdir()
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
    config, log = folder / "nginx.conf", folder / "error.log"
    config.write_text(_CONFIG.format(port=port, temporary=temporary, directives=directives))
    process = subprocess.Popen([find_nginx(), "-p", folder, "-c", config, "-e", log])

    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listens, "nginx to start")
        yield trusting
    finally:
        process.kill()
        process.wait()
