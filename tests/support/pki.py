"""Certificates from openssl, as a user's own tools would make them."""

import subprocess


class Authority:
    def __init__(self, folder):
        folder.mkdir()
        self._folder = folder
        self._openssl("req -x509 -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -subj /CN=" + folder.name)

    def _openssl(self, line):
        subprocess.run(["openssl", *line.split()], cwd=self._folder, check=True, capture_output=True)

    def issue(self, names=(), usages="serverAuth,clientAuth", subject="/O=tests"):
        """The entries of a Secret."""
        extensions = f"-addext basicConstraints=CA:FALSE -addext extendedKeyUsage={usages}"
        extensions += " -addext subjectAltName=" + ",".join(f"DNS:{name}" for name in names) if names else ""
        signed = "req -CA ca.crt -CAkey ca.key -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt"
        self._openssl(f"{signed} -subj {subject} {extensions}")
        return {name: (self._folder / name).read_text() for name in ("ca.crt", "tls.crt", "tls.key")}
