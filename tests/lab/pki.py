"""A certificate authority for one lab."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key, password=None):
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption(),
    )


def _name(common_name, groups=()):
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """Like older cluster CAs it sets no key identifiers, which Python 3.13 refuses by default."""

    def __init__(self, name="lab-ca"):
        self._key, self._name = new_key(), _name(name)
        self.pem = self._sign(self._name, self._key, [x509.BasicConstraints(ca=True, path_length=None)])

    def issue(self, common_name, *, groups=(), hosts=(), **validity):
        """A certificate and its key, as PEM. `validity` is `starts` and `ends`, as offsets from now."""
        key = new_key()
        extensions = [x509.SubjectAlternativeName([_host(each) for each in hosts])] if hosts else []
        return self._sign(_name(common_name, groups), key, extensions, **validity), key_pem(key)

    def _sign(self, subject, key, extensions, starts=timedelta(hours=-1), ends=timedelta(days=2)):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), now + starts, now + ends
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
