"""Every failure to talk to the API server, as one exception with a reason that a person can act on."""

import os
import re
import ssl
import time
from email.utils import parsedate_to_datetime

import aiohttp
import msgspec

from agent.core.errors import UnknownError, printable
from agent.core.results.reasons import Code, Reason

MAX_RETRY_AFTER = 300.0
# No correct clock can read earlier than the day on which this was written.
_EARLIEST_PLAUSIBLE_TIME = 1_767_225_600
_CERTIFICATE_NOT_YET_VALID, _CERTIFICATE_EXPIRED = 9, 10
_MAX_MESSAGE = 600


class ApiError(UnknownError):
    def __init__(
        self, code: Code, message: str, *, status: int = 0, retry_after: float = 0, said: str = ""
    ) -> None:
        super().__init__(message)
        self.reason = Reason(code, message)
        # 0 unless the API server itself answered: a proxy's 404 page does not mean that an object is gone.
        self.status = status
        self.retry_after = retry_after
        # The server's own explanation. Some refusals differ in nothing else.
        self.said = said


class ProxyError(aiohttp.ClientConnectionError):
    """A SOCKS proxy gave no tunnel. The message says why."""


class _Status(msgspec.Struct):
    kind: str
    message: str = ""
    code: int = 0


def from_response(what: str, status: int, body: bytes, retry_after: str | None = None) -> ApiError:
    try:
        answer = msgspec.json.decode(body, type=_Status)
        said, status, genuine = answer.message, status or answer.code, answer.kind == "Status"
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        text = body[:2000].decode(errors="replace").strip()
        # This is how the API server answers for a group that it does not serve.
        genuine = text == "404 page not found"
        said = (
            "an HTML page, so a proxy or a portal is in the way"
            if re.match(r"<(!doctype|html|head|body)", text, re.IGNORECASE)
            else text
        )
    code = {401: Code.API_UNAUTHORIZED, 403: Code.API_FORBIDDEN, 429: Code.API_THROTTLED}.get(
        status, Code.API_ERROR
    )
    said = printable(" ".join(said.split())[:_MAX_MESSAGE])
    return ApiError(
        code,
        f"cannot {what}: HTTP {status}: {said or 'no explanation'}",
        status=status if genuine or status == 401 else 0,
        retry_after=_seconds(retry_after),
        said=said,
    )


def parse_retry_after(header: str) -> float | None:
    """Seconds to wait, from a number or a date."""
    try:
        if header.isdigit():
            return float(header)
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None


def _seconds(retry_after: str | None) -> float:
    return min(parse_retry_after(retry_after or "") or 0, MAX_RETRY_AFTER)


def from_exception(what: str, server: str, error: BaseException) -> ApiError:
    cause = error.certificate_error if isinstance(error, aiohttp.ClientConnectorCertificateError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        today = time.strftime("%Y-%m-%d", time.gmtime())
        if cause.verify_code == _CERTIFICATE_NOT_YET_VALID or time.time() < _EARLIEST_PLAUSIBLE_TIME:
            return ApiError(
                Code.CLOCK_NOT_SET,
                f"clock not set: it says {today}, before the certificate of {server} is valid",
            )
        clock = f", or the clock is wrong: it says {today}" * (cause.verify_code == _CERTIFICATE_EXPIRED)
        return ApiError(
            Code.TLS_FAILED,
            f"cannot {what}: the certificate of {server} is not trusted: {cause.verify_message}{clock}",
        )
    if isinstance(error, aiohttp.ClientSSLError | ssl.SSLError):
        return ApiError(
            Code.TLS_FAILED, f"cannot {what}: TLS with {server} failed: {error.strerror or error}"
        )
    if isinstance(error, TimeoutError):
        detail = "no answer in time"
    elif isinstance(error, ProxyError):
        detail = str(error)
    elif isinstance(error, aiohttp.ClientProxyConnectionError):
        detail = f"cannot reach the proxy {error.host}:{error.port}"
    elif isinstance(error, OSError) and error.errno:
        detail = os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        detail = f"the proxy answered {error.status}"
    elif isinstance(error, aiohttp.InvalidURL):
        detail = "it is not a valid URL"
    elif isinstance(error, aiohttp.ClientResponseError):
        detail = "the answer is not HTTP"
    else:
        detail = "the connection was cut"
    return ApiError(Code.API_UNREACHABLE, f"cannot {what}: {server}: {detail}")
