"""HTTP with time-outs and retries. No address or reply with a secret in it leaves this module."""

import logging
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Self, TypeVar
from urllib.parse import quote_plus

import httpx
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_exponential,
)

from aq_pipeline.domain.errors import UserError
from aq_pipeline.settings import Settings

ATTEMPTS = 4
LONGEST_WAIT_SECONDS = 120
MAX_REPLY_BYTES = 100 << 20
Parsed = TypeVar("Parsed")

# It logs every address, and CMA takes the password in the address.
logging.getLogger("httpx").setLevel(logging.WARNING)


class SourceError(UserError):
    def __init__(self, message: str, status: int | None = None, wait_seconds: float = 0) -> None:
        super().__init__(message)
        self.status, self.wait_seconds = status, wait_seconds


class PassingError(SourceError):
    """The same request may well succeed later."""


class Client:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.http = httpx.Client(
            timeout=settings.timeout_seconds,
            headers={"User-Agent": f"aq_pipeline/{version('aq_pipeline')}"},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def redacted(self, text: str) -> str:
        for secret in filter(None, (self.settings.cma_password, self.settings.cma_user)):
            plain = secret.get_secret_value()
            text = text.replace(plain, "***").replace(quote_plus(plain), "***")
        return " ".join(text.split())[:200]

    def _read(self, reply: httpx.Response) -> bytes:
        # The time-out is for each read, so a reply that only trickles needs a limit of its own.
        content, deadline = bytearray(), time.monotonic() + 5 * self.settings.timeout_seconds
        for chunk in reply.iter_bytes():
            content += chunk
            if len(content) > MAX_REPLY_BYTES or time.monotonic() > deadline:
                raise SourceError("the reply is too long or too slow")
        return bytes(content)

    def _once(self, method: str, url: str, options: dict[str, Any]) -> bytes:
        try:
            with self.http.stream(method, url, **options) as reply:
                content = self._read(reply)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = self.redacted(f"{type(error).__name__}: {error}")
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                advice = "its certificate is not trusted; if you trust it, name it in SSL_CERT_FILE"
                raise SourceError(advice) from None
            raise PassingError(cause) from None
        if reply.is_success:
            return content
        status, wait = reply.status_code, reply.headers.get("Retry-After", "")
        said = "" if content.lstrip().startswith(b"<") else content[:2000].decode(errors="replace")
        kind = PassingError if status in (408, 429) or status >= 500 else SourceError
        raise kind(
            self.redacted(f"HTTP {status} {said}"), status, int(wait) if wait.isdigit() else 0
        )

    def _wait(self, state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        asked = error.wait_seconds if isinstance(error, SourceError) else 0
        backoff = wait_exponential(self.settings.backoff_seconds, exp_base=3)(state)
        return min(max(asked, backoff), LONGEST_WAIT_SECONDS)

    def ask(
        self,
        method: str,
        url: str,
        parse: Callable[[bytes], Parsed] | None = None,
        before: Callable[[], None] = lambda: None,
        **options: Any,
    ) -> Parsed | Any:
        """Services send error pages with status 200, so a reply that `parse` refuses is retried."""

        def attempt() -> Any:
            before()
            content = self._once(method, url, options)
            try:
                return parse(content) if parse else content
            except (ValueError, LookupError, TypeError) as error:
                is_page = content.lstrip().startswith(b"<")
                cause = "a web page, not data" if is_page else f"unreadable: {error}"
                raise PassingError(self.redacted(f"the reply is {cause}")) from None

        return Retrying(
            retry=retry_if_exception_type(PassingError),
            stop=stop_after_attempt(ATTEMPTS),
            wait=self._wait,
            reraise=True,
        )(attempt)
