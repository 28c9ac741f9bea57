import httpx

from support.postgres import Postgres
from support.runs import scripted, until
from support.serving import serving


def test_readiness_follows_the_store_and_liveness_does_not(monkeypatch):
    monkeypatch.setattr("steadrun.runtime.health.PATIENCE_SECONDS", 0.5)
    with Postgres() as database, serving(scripted("Hi."), store=database.new_database()) as http:

        def probe(path):
            response = httpx.get(http.url + path)
            return response.status_code, response.json()

        until(lambda: probe("/readyz") == (200, {"status": "ok", "store": "ok", "ray": "ok"}))
        database.stop()
        down = 503, {"status": "unavailable", "store": "unavailable", "ray": "ok"}
        until(lambda: probe("/readyz") == down)
        assert probe("/healthz") == (200, {"status": "ok"})
        database.start()
        until(lambda: probe("/readyz")[0] == 200)
