"""URLs that hold secrets, as people really type them."""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote

#: A host, an optional port, and then the end or the rest of the URL.
_PLACE = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?([/?].*)?", re.DOTALL)


@dataclass(frozen=True)
class Address:
    """Only the scheme, host and port are ever shown: tokens hide in paths as well as queries."""

    scheme: str
    host: str
    port: int | None
    rest: str = field(repr=False)
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, url: str, schemes: tuple[str, ...]) -> "Address":
        """A password may be percent-encoded or raw, as long as that leaves one way to read it."""
        scheme, _, tail = url.strip().partition("://")
        if scheme.lower() not in schemes:
            raise ValueError(
                f"an address must begin with {' or '.join(f'{s}://' for s in schemes)}"
            )
        starts = [0, *(at.end() for at in re.finditer("@", tail))]
        readings = [place for start in starts if (place := _PLACE.fullmatch(tail, start))]
        if len(readings) != 1 or int(readings[0][2] or 0) > 65535:
            raise ValueError(
                f"cannot tell the host of a {scheme.lower()} address: check its port, and write "
                "any @ in its password or path as %40"
            )
        host, port, rest = readings[0].groups("")
        user, _, password = tail[: readings[0].start()].removesuffix("@").partition(":")
        return cls(
            scheme.lower(),
            host,
            int(port) if port else None,
            rest,
            unquote(user),
            unquote(password),
        )

    def with_login(self, user: str | None, password: str | None) -> "Address":
        return replace(self, user=user or self.user, password=password or self.password)

    def with_secrets(self) -> str:
        login = f"{quote(self.user, '')}:{quote(self.password, '')}@"
        return f"{self.scheme}://{login if self.user or self.password else ''}{self}{self.rest}"

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host
