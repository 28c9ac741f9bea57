"""A signed webhook when a run waits or ends, in the Standard Webhooks format.

It follows the log from a checkpoint, so what a crash left unsent goes out later: at least once.
"""

import base64
import hmac
import logging
import threading
import time
from contextlib import suppress

import httpx
from pydantic_core import to_json

from steadrun.errors import SetupError, SteadrunError, UnknownRun, Unreadable
from steadrun.events import run
from steadrun.events.authored import QuestionAsked
from steadrun.events.store import UNSET, Appended, Conflict, Store
from steadrun.projections.result import result_of
from steadrun.projections.runs import load_run
from steadrun.settings import Settings

NAME = "webhook"
KINDS = (run.ApprovalRequested.kind, run.CallDoubted.kind, QuestionAsked.kind, run.RunEnded.kind)
POLL_SECONDS = 0.2
TIMEOUT_SECONDS = 10
ATTEMPTS = 8
CLOSING_PATIENCE_SECONDS = 3

log = logging.getLogger(__name__)


class Webhook:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._base = store, settings.retry_base_seconds
        self._url, self._key = _checked(settings)
        self._closing = threading.Event()
        self._sent: set[str] = set()
        with suppress(Conflict):  # Runs from before the webhook was first set are no news.
            store.project(NAME, UNSET, store.position(), [])
        self._thread = threading.Thread(target=self._follow, name="steadrun-webhook", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(CLOSING_PATIENCE_SECONDS)

    def _follow(self) -> None:
        with httpx.Client(timeout=TIMEOUT_SECONDS) as client:
            while True:
                last_time = self._closing.wait(POLL_SECONDS)
                with suppress(SteadrunError, Conflict):
                    self._catch_up(client)
                if last_time:
                    return

    def _catch_up(self, client: httpx.Client) -> None:
        start, newest = self._store.checkpoint(NAME) or 0, self._store.position()
        self._sent.clear()
        for change in self._store.changes(start, newest, KINDS):
            if (message := self._message(change)) and not self._deliver(client, *message):
                return
            self._store.project(NAME, start, start := change.position, [])
        if start < newest:
            self._store.project(NAME, start, newest, [])

    def _message(self, change: Appended) -> tuple[str, bytes] | None:
        """Return the id and body of the news about the run's root, if it is still news."""
        try:
            (record,) = self._store.read(change.stream, change.seq - 1, 1)
            state = load_run(self._store, record.run_id)
            if state.root_id != state.run_id and not isinstance(record.event, run.RunEnded):
                state = load_run(self._store, state.root_id)
        except UnknownRun:
            return None
        except Unreadable as problem:
            log.warning("the webhook passes over a run: %s", problem)
            return None
        result, ended = result_of(self._store, state), isinstance(record.event, run.RunEnded)
        if record.inherited or state.root_id != state.run_id or not (ended or result.pending):
            return None
        kind = "run.ended" if ended else "run.waiting"
        body = {"type": kind, "timestamp": record.at, "agent": state.profile.name, "data": result}
        # Several calls of one round are one piece of news.
        if (
            gist := f"{state.run_id} {kind} {[(item.id, item.kind) for item in result.pending]}"
        ) in self._sent:
            return None
        self._sent.add(gist)
        return f"msg_{record.id}", to_json(body)

    def _deliver(self, client: httpx.Client, message_id: str, body: bytes) -> bool:
        """Return False if it is left for the next runtime to send."""
        problem = ""
        for attempt in range(ATTEMPTS):
            if attempt and self._closing.wait(self._base * 2 ** (attempt - 1)):
                return False
            try:
                response = client.post(
                    self._url, content=body, headers=self._headers(message_id, body)
                )
            except httpx.HTTPError as error:
                problem = type(error).__name__
                continue
            if response.is_success:
                return True
            problem = f"status {response.status_code}"
        log.warning(
            "the webhook gave up on %s after %d attempts: %s", message_id, ATTEMPTS, problem
        )
        return True

    def _headers(self, message_id: str, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        signature = hmac.digest(self._key, f"{message_id}.{now}.".encode() + body, "sha256")
        return {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }


def _checked(settings: Settings) -> tuple[httpx.URL, bytes]:
    if settings.webhook_secret is None:
        raise SetupError("STEADRUN_WEBHOOK_URL needs STEADRUN_WEBHOOK_SECRET, to sign with")
    secret = settings.webhook_secret.get_secret_value().strip()
    try:
        key = (
            base64.b64decode(secret[6:], validate=True)
            if secret.startswith("whsec_")
            else secret.encode()
        )
    except ValueError:
        raise SetupError(
            "STEADRUN_WEBHOOK_SECRET begins with whsec_, but base64 does not follow"
        ) from None
    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(str(settings.webhook_url))).scheme in ("http", "https") and url.host:
            return url, key
    raise SetupError("STEADRUN_WEBHOOK_URL must be an http:// or https:// URL with a host")
