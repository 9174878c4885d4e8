"""The API keys and the TLS files that every listener of a deployment shares."""

import hmac
import os
import re
import ssl
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from ipaddress import ip_address
from pathlib import Path

from corestage_stages import InvalidRequest, Unauthenticated

KEY_VARIABLE = "CORESTAGE_API_KEY"


def checked_key(key: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]*", key := key.strip()):
        raise InvalidRequest(f"{source}: a key must be printable ASCII, without spaces")
    return key


def key_from_environment() -> str:
    return checked_key(os.environ.get(KEY_VARIABLE, ""), KEY_VARIABLE)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True, kw_only=True)
class Security:
    """It holds only paths, so it may stand on a command line."""

    api_key_file: str | None = None
    tls_certificate: str | None = None
    tls_key: str | None = None
    tls_authority: str | None = None

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Any of them is accepted, and the first is the one that we present."""
        keys = []
        if file := self.api_key_file:
            lines = Path(file).read_text("utf-8-sig", "replace").splitlines()
            keys = [checked_key(line, file) for line in lines if not line.startswith("#")]
            if not any(keys):
                raise InvalidRequest(f"{file} has no key")
        return tuple(filter(None, [*keys, key_from_environment()]))

    def check_key(self, authorization: str) -> None:
        """Takes the header. Digests are compared, so that time tells nothing even of a length."""
        scheme, _, given = authorization.partition(" ")
        digest = sha256(given.strip().encode(errors="replace")).digest()
        fits = [hmac.compare_digest(digest, sha256(key.encode()).digest()) for key in self.keys]
        if fits and not (scheme.lower() == "bearer" and any(fits)):
            what = "the API key is wrong" if given else "this server needs an API key"
            raise Unauthenticated(
                f"{what}; send it as `Authorization: Bearer KEY`, "
                "or set CORESTAGE_API_KEY for Corestage's commands"
            )

    def is_operator(self, host: str) -> bool:
        """Whether a caller there, who has passed `check_key`, may change the server's models."""
        return bool(self.keys) or is_loopback(host)

    def check_operator(self, host: str) -> None:
        if not self.is_operator(host):
            raise Unauthenticated(
                "a server with no API key takes changes only from loopback; "
                f"start it with {KEY_VARIABLE} or api_key_file"
            )

    def check_listener(self, host: str, allow_keyless: bool) -> None:
        """Refuse, before anything loads, what would not be safe or would not work."""
        if not (self.keys or allow_keyless or is_loopback(host)):
            raise InvalidRequest(
                f"anyone who can reach {host} could use this server: "
                f"set {KEY_VARIABLE} or api_key_file, or pass --allow-keyless"
            )
        if self.tls_certificate:
            try:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.tls_certificate, self.tls_key, password="")
            except OSError as error:
                raise InvalidRequest(
                    f"{self.tls_certificate} and {self.tls_key} are not a PEM certificate "
                    f"and its unencrypted key: {error}"
                ) from None
