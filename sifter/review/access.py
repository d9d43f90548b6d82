"""Who may use the review page: the browser that was sent to it, and no other site that it has open."""

import ipaddress
import secrets
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
MAX_BODY_BYTES = 4096


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    host: str
    token: str | None

    @classmethod
    def for_host(cls, host: str) -> "Access":
        """A new token is required, unless only this machine can connect."""
        return cls(host, None if is_loopback(host) else secrets.token_urlsafe(24))

    def url(self, port: int) -> str:
        address = _address(self.host)
        name = socket.gethostname() if address and address.is_unspecified else self.host
        return f"http://{f'[{name}]' if ':' in name else name}:{port}/" + (f"?token={self.token}" if self.token else "")

    def intercept(self, request: Request) -> Response | None:
        """The answer to a request that is not to go on to the page."""
        headers = request.headers
        host = headers.get("host", "")
        if not self._is_our_name(host):
            return PlainTextResponse("Refused: open the address that `sifter review` printed.", 403)
        is_link = request.method == "GET" and request.scope["path"] == "/"
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if headers.get("origin", f"http://{host}") != f"http://{host}" or (is_foreign and not is_link):
            return PlainTextResponse("Refused: the request came from another site.", 403)
        if self.token:
            cookie = f"sifter-{urlsplit(f'//{host}').port}"
            if self._is_token(request.query_params.get("token", "")) and is_link:
                response = RedirectResponse("/", 303)  # Out of the address bar and the history.
                response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
                return response
            if not self._is_token(request.cookies.get(cookie, "")):
                return PlainTextResponse("Refused: open the link with the token that `sifter review` printed.", 401)
        length = headers.get("content-length", "")
        if request.method == "POST" and not (length.isdecimal() and int(length) <= MAX_BODY_BYTES):
            return PlainTextResponse(f"Refused: a request states its length, at most {MAX_BODY_BYTES} bytes.", 413)
        return None

    def _is_our_name(self, host: str) -> bool:
        """Another site can point its own name at this machine, but it cannot make a bare address its own."""
        try:
            parts = urlsplit(f"//{host}")
            name, _ = parts.hostname or "", parts.port
        except ValueError:
            return False
        if "@" in host or parts.netloc != host:
            return False
        if is_loopback(name):
            return True
        return bool(self.token) and (bool(_address(name)) or name in (self.host.lower(), socket.gethostname().lower()))

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), (self.token or "").encode())
