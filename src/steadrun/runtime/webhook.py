"""A signed webhook when a run waits or ends, in the Standard Webhooks format.

A follower puts each piece of news in an outbox, where it stays until it is taken: at least once.
"""

import base64
import hmac
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import httpx
from pydantic_core import to_json

from steadrun.errors import SetupError, SteadrunError, UnknownRun, Unreadable
from steadrun.events import run
from steadrun.events.follower import Commit, Follower
from steadrun.events.kinds import KINDS
from steadrun.events.store import UNSET, Conflict, Store
from steadrun.events.tree import is_child, root_of
from steadrun.projections.result import result_of
from steadrun.projections.runs import is_erased, load_run, read_until
from steadrun.projections.state import fold
from steadrun.settings import Settings

POLL_SECONDS = 0.2
TIMEOUT_SECONDS = 10
LONGEST_PAUSE_SECONDS = 600
KEPT_DAYS = 3
CLOSING_PATIENCE_SECONDS = 3

_NEWS = (run.RunEnded.kind, *(kind for kind, event in KINDS.items() if event.waits))
_TABLES = (
    "CREATE TABLE webhook_outbox (subject TEXT PRIMARY KEY, position BIGINT NOT NULL, "
    "run_id TEXT NOT NULL, seq BIGINT NOT NULL, attempts INTEGER NOT NULL, "
    "since DOUBLE PRECISION NOT NULL, due DOUBLE PRECISION NOT NULL)",
    "CREATE INDEX webhook_outbox_by_due ON webhook_outbox (due, position)",
)
_POST = (
    "INSERT INTO webhook_outbox VALUES (?, ?, ?, ?, 0, ?, 0) ON CONFLICT (subject) DO UPDATE SET "
    "position = excluded.position, run_id = excluded.run_id, seq = excluded.seq, attempts = 0, "
    "since = excluded.since, due = 0"
)
_THIS = "subject = ? AND position = ?"

log = logging.getLogger(__name__)


def _news(store: Store, start: int, end: int) -> Iterator[Commit]:
    """The outbox holds places in the log, and no content: that may yet be erased."""
    rows = {}
    for change in store.changes(start, end, _NEWS):
        run_id, ended = change.stream.partition(":")[2], change.kind == run.RunEnded.kind
        with suppress(Unreadable):
            its = store.of_tenant(change.tenant)
            for record in its.read(change.stream, change.seq - 1, 1):
                is_news = not is_child(run_id) if ended else record.event.begins_a_wait
                if is_news and not record.inherited and not _is_an_evaluations(its, change.stream):
                    # Several calls of one round are one piece of news.
                    subject = f"{change.seq if ended else 0} {its.scoped(root_of(run_id))}"
                    rows[subject] = (
                        subject,
                        change.position,
                        its.scoped(run_id),
                        change.seq,
                        time.time(),
                    )
    yield end, [(_POST, row) for row in rows.values()]


def _is_an_evaluations(store: Store, stream: str) -> bool:
    return bool(getattr(store.read(stream, limit=1)[0].event, "evaluation", None))


_FOLLOWER = Follower("webhook", _news, list, stretch=20_000, skips_history=True)


class Webhook:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._base = store, max(settings.retry_base_seconds, 0.001)
        self._url, self._key = _checked(settings)
        self._closing = threading.Event()
        with suppress(Conflict):
            store.project("webhook.outbox", UNSET, 0, [(sql, ()) for sql in _TABLES])
        _FOLLOWER.set_up(store)
        # Retries have a thread of their own, so that no new message waits behind one.
        self._threads = [
            threading.Thread(
                target=self._work, args=[retries], name="steadrun-webhook", daemon=True
            )
            for retries in (False, True)
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closing.set()
        give_up_at = time.monotonic() + CLOSING_PATIENCE_SECONDS
        for thread in self._threads:
            thread.join(max(0, give_up_at - time.monotonic()))

    def _work(self, retries: bool) -> None:
        with httpx.Client(timeout=TIMEOUT_SECONDS) as client:
            last_time = False
            while not last_time:
                last_time = self._closing.wait(POLL_SECONDS)
                with suppress(SteadrunError):
                    if not retries:
                        _FOLLOWER.catch_up(self._store)
                    while self._send_next(client, retries):
                        pass

    def _send_next(self, client: httpx.Client, retries: bool) -> bool:
        store, now = self._store, time.time()
        which = "due > 0 AND due <= ?" if retries else "due = ?"
        rows = store.query(
            f"SELECT * FROM webhook_outbox WHERE {which} ORDER BY due, position LIMIT 1",
            [now if retries else 0],
        )
        for subject, position, key, seq, attempts, since, due in rows:
            its, run_id = store.locate(key)
            # Until then no other process sends it, and after that any does, if this one has died.
            holding = f"UPDATE webhook_outbox SET due = ? WHERE {_THIS} AND due = ?"
            if not store.note(holding, [now + 2 * TIMEOUT_SECONDS, subject, position, due]):
                continue
            problem = self._deliver(client, its, run_id, seq)
            if problem and now - since < KEPT_DAYS * 86_400:
                pause = min(self._base * 2 ** min(attempts, 30), LONGEST_PAUSE_SECONDS)
                again = f"UPDATE webhook_outbox SET due = ?, attempts = attempts + 1 WHERE {_THIS}"
                store.note(again, [time.time() + pause, subject, position])
                if not attempts:
                    log.warning("the webhook will send the news of %s again: %s", run_id, problem)
            else:
                if problem:
                    log.warning("the webhook gave up on the news of %s: %s", run_id, problem)
                store.note(f"DELETE FROM webhook_outbox WHERE {_THIS}", [subject, position])
        return bool(rows)

    def _deliver(self, client: httpx.Client, store: Store, run_id: str, seq: int) -> str | None:
        """Return what went wrong, if it is worth another try."""
        try:
            if (message := self._message(store, run_id, seq)) is None:
                return None
            response = client.post(self._url, content=message[1], headers=self._headers(*message))
        except UnknownRun:
            return None
        except Unreadable as problem:
            log.warning("the webhook passes over a run: %s", problem)
            return None
        except httpx.HTTPError as error:
            return type(error).__name__
        return None if response.is_success else f"status {response.status_code}"

    def _message(self, store: Store, run_id: str, seq: int) -> tuple[str, bytes] | None:
        """Return the id and body of the news about the run's root, if it is still news."""
        if is_erased(store, run_id):
            return None
        record = (records := read_until(store, run_id, seq))[-1]
        # An ending is told as it was, even if the run has been retried since.
        ended = isinstance(record.event, run.RunEnded)
        result = result_of(store, fold(records) if ended else load_run(store, root_of(run_id)))
        if not (ended or result.pending):
            return None
        kind = "run.ended" if ended else "run.waiting"
        # Files may be far more than a receiver takes. The run's own route has them.
        result = result.model_copy(update={"files": []})
        whose = {"tenant": store.tenant, "agent": result.agent}
        body = {"type": kind, "timestamp": record.at, **whose, "data": result}
        return f"msg_{record.id}", to_json(body)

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
