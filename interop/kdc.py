"""A real Kerberos realm: MIT's KDC, and its tools for principals, keytabs and tickets."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from interop import cache, tools
from interop.server import LOOPBACK, free_ports, listening, running, scratch_folder

KRB5_VERSION = "1.21.3"
# What the loopback address resolves to, and so what `_HOST` becomes.
HOST = "localhost"

_CLIENT_CONF = """\
[libdefaults]
default_realm = {realm}
default_ccache_name = FILE:{folder}/no-tickets
default_client_keytab_name = FILE:{folder}/no-keys
dns_lookup_kdc = false
dns_lookup_realm = false
dns_uri_lookup = false
udp_preference_limit = 1
clockskew = 5
kdc_default_options = 0
[realms]
{realm} = {{
  kdc = {address}
}}
"""

_KDC_CONF = """\
[realms]
{realm} = {{
  kdc_listen = {address}
  kdc_tcp_listen = {address}
  database_name = {folder}/principals
  key_stash_file = {folder}/stash
  max_renewable_life = 1d
  default_principal_flags = +preauth
}}
[logging]
kdc = STDERR
"""


class Kdc:
    """A running realm. Its clients never see this machine's own Kerberos files."""

    def __init__(self, realm: str, folder: Path) -> None:
        self.realm = realm
        self.conf = folder / "krb5.conf"
        self._folder = folder
        self._prefix = tools.conda("krb5", KRB5_VERSION)
        self._keytabs: dict[str, Path] = {}
        self.java_option = f"-Djava.security.krb5.conf={self.conf}"
        # howdah renews tickets with the kinit on its PATH.
        path = f"{self._prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"
        self.env = {"KRB5_CONFIG": str(self.conf), "PATH": path}

    @classmethod
    @contextmanager
    def start(cls, realm: str) -> Iterator[Self]:
        with scratch_folder("kdc") as folder:
            [port] = free_ports(1)
            values = {"realm": realm, "folder": folder, "address": f"{LOOPBACK}:{port}"}
            (folder / "krb5.conf").write_text(_CLIENT_CONF.format(**values))
            (folder / "kdc.conf").write_text(_KDC_CONF.format(**values))
            kdc = cls(realm, folder)
            cache.run(kdc._tool("sbin/kdb5_util", "create", "-s", "-P", uuid.uuid4().hex))
            with running("The KDC", kdc._tool("sbin/krb5kdc", "-n"), folder) as server:
                server.wait_until(lambda: listening(port))
                yield kdc

    def admin(self, *words: str | Path) -> None:
        """Runs a command of kadmin."""
        cache.run(self._tool("sbin/kadmin.local", *words))

    def keytab(self, name: str, lifetime: str = "1d") -> Path:
        """The keytab of a principal, which is created when it is first asked for."""
        if name not in self._keytabs:
            path = self._keytabs[name] = self._folder / f"{name.replace('/', '_')}.keytab"
            self.admin("add_principal", "-randkey", "-maxlife", lifetime, name)
            self.admin("ktadd", "-k", path, name)
        return self._keytabs[name]

    def service(self, name: str) -> tuple[str, str]:
        """A server's principal, as site files spell it, and its keytab."""
        return f"{name}/_HOST@{self.realm}", str(self.keytab(f"{name}/{HOST}"))

    def by_keytab(self, name: str, lifetime: str = "1d") -> dict[str, str]:
        """The variables with which howdah logs in from a keytab."""
        return {**self.env, "HOWDAH_KERBEROS_KEYTAB": str(self.keytab(name, lifetime))}

    def by_ticket(self, name: str, *options: str) -> dict[str, str]:
        """The variables of a shell in which the user has run kinit with these options."""
        tickets = f"FILE:{self._folder / uuid.uuid4().hex}"
        keytab = self.keytab(name)
        cache.run(self._tool("bin/kinit", "-c", tickets, "-k", "-t", keytab, *options, name))
        return {**self.env, "KRB5CCNAME": tickets}

    def _tool(self, program: str, *args: str | Path) -> list[str | Path]:
        profiles = [f"KRB5_CONFIG={self.conf}", f"KRB5_KDC_PROFILE={self._folder / 'kdc.conf'}"]
        return ["env", *profiles, self._prefix / program, *args]
