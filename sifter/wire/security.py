"""TLS and SASL: the user's settings as kafka-python needs them, and the reason why a broker refuses them."""

import logging
import ssl
import time
from collections import deque
from pathlib import Path
from typing import Any

from kafka import errors
from kafka.net import KafkaTCPTransport

from sifter.base.errors import SifterError
from sifter.spec.variables import variables_in_use

_BAD_PASSWORD = "SASL authentication failed: check the user name and the password"
_HUNG_UP = (
    "the broker hangs up at the SASL login. Either it does not offer this sasl_mechanism, "
    "or it refuses this user: check the user name and the password"
)


def user_settings(path: Path | None) -> dict[str, Any]:
    """The settings of that file and of the environment, to be passed to kafka-python."""
    if not path and not variables_in_use():
        return {}
    from sifter.spec.settings import read_client_settings

    settings = read_client_settings(path)
    if settings.get("security_protocol", "").endswith("SSL"):
        settings["ssl_context"] = _tls_context(settings)
    return settings


def _tls_context(settings: dict[str, Any]) -> ssl.SSLContext:
    """kafka-python would make one itself, but it cannot load a revocation list, and it hides a bad file's error."""
    context, name = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "ssl_cafile"
    context.check_hostname = settings.get("ssl_check_hostname", True)
    try:
        if name in settings:
            context.load_verify_locations(settings[name])
        else:
            context.load_default_certs()
        name = "ssl_crlfile"
        if name in settings:
            context.load_verify_locations(settings[name])
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        name = "ssl_certfile"
        if name in settings:
            context.load_cert_chain(settings[name], settings.get("ssl_keyfile"), settings.get("ssl_password", ""))
    except ssl.SSLError:
        others = ", or ssl_keyfile or ssl_password does not go with it" if name == "ssl_certfile" else ""
        raise SifterError(f"the Kafka setting {name} names a file that is not in PEM{others}") from None
    return context


class _Refusals(logging.Handler):
    """kafka-python reports a refused login as a time-out. The true cause goes only to its log, which this reads."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._reason, self._refused_at = "", 0.0
        self._hang_ups = deque([0.0, 0.0], maxlen=2)  # When a broker last hung up in the middle of a SASL login.

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            reason = _explain(argument) if isinstance(argument, Exception) else None
            if reason:
                self._reason, self._refused_at = reason, time.monotonic()
            elif isinstance(argument, KafkaTCPTransport) and "Abort" in record.msg and _is_logging_in(argument):
                self._hang_ups.append(time.monotonic())

    def since(self, moment: float, is_first_login: bool) -> str | None:
        """Why a connection has been refused since that time on the monotonic clock, if one has.

        A broker hangs up just after it refuses a password or a mechanism, and kafka-python drops the answer if it
        reads both at once. So two hang-ups count as a refusal, unless these settings have worked before.
        """
        if self._refused_at >= moment:
            return self._reason
        return _HUNG_UP if is_first_login and self._hang_ups[0] >= moment else None


def _is_logging_in(transport: KafkaTCPTransport) -> bool:
    """Whether the broker has told its version, and has yet to accept the SASL login."""
    connection = transport.get_protocol()
    return bool(connection and connection.sasl_enabled and connection.initializing and connection.broker_version)


def _explain(error: Exception) -> str | None:
    cause = error.__context__
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return _BAD_PASSWORD
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return "the broker does not offer this sasl_mechanism"
    if isinstance(error, errors.IllegalSaslStateError):
        return "this port does not use SASL: check security_protocol"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"the broker's TLS certificate is not trusted ({cause.verify_message}): check ssl_cafile and ssl_crlfile"
    if any("CERTIFICATE" in str(e.reason) for e in (error, cause, *error.args) if isinstance(e, ssl.SSLError)):
        return "the broker does not accept this TLS certificate: check ssl_certfile"
    if type(error).__module__.startswith("gssapi"):
        return f"Kerberos authentication failed ({error})"
    return None


REFUSALS = _Refusals()
logging.getLogger("kafka.net").addHandler(REFUSALS)
