"""A throwaway certificate authority, for servers on loopback and their clients."""

import subprocess
from pathlib import Path

from .servers import program

_NEW_CERTIFICATE = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"


class Authority:
    def __init__(self, folder):
        self._folder = Path(folder)
        self.certificate, self._key = self._make("ca", "/CN=test-ca", "-addext", "keyUsage=keyCertSign")

    def issue(self, name, groups=()):
        """The paths of a certificate and its key, good for the user `name` and for a server on 127.0.0.1."""
        return self._make(
            name,
            f"/CN={name}" + "".join(f"/O={group}" for group in groups),
            *("-CA", self.certificate, "-CAkey", self._key),
            *("-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"),
        )

    def _make(self, name, subject, *options):
        certificate, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        command = [program("openssl"), *_NEW_CERTIFICATE.split(), "-subj", subject, *options]
        subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
        return certificate, key
