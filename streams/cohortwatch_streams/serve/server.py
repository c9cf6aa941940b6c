"""The worker's HTTP server."""

import asyncio
import gzip
import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from cohortwatch.errors import Failure
from cohortwatch_streams.render.attention import staleness
from cohortwatch_streams.render.page import html
from cohortwatch_streams.render.page.addresses import Links
from cohortwatch_streams.serve import pages
from cohortwatch_streams.serve.access import Access, access_for
from cohortwatch_streams.serve.exposition import CONTENT_TYPE, process_metrics
from cohortwatch_streams.serve.gate import SELECTORS, Decision, decide
from cohortwatch_streams.serve.metrics import model_metrics, worker_metrics
from cohortwatch_streams.serve.questions import parameters, question_in
from cohortwatch_streams.serve.transfers import Transfers
from cohortwatch_streams.status.renderings import Renderings
from cohortwatch_streams.status.reports import ReportStore, StampedReport
from cohortwatch_streams.status.vitals import Vitals

_PUBLIC = {"healthz", "readyz", "runbook", "asset"}
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Server": "cohortwatch",
}


async def serve(
    store: ReportStore, vitals: Mapping[str, Vitals], *, host: str, port: int, open_access: bool
) -> web.AppRunner:
    """Start listening. The runner's `cleanup()` stops the server and the store."""
    app = _application(store, vitals, access_for(host, open_access=open_access))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except (OSError, OverflowError) as error:
        await runner.cleanup()
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else error
        raise Failure(f"cannot listen on {host}:{port}: {cause}; choose another --port or --host") from None
    return runner


def _application(store: ReportStore, vitals: Mapping[str, Vitals], access: Access) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        route = request.match_info.route.name
        if route not in _PUBLIC and route != "answer":  # which has its token in its body
            access.check(request, gate=route == "verdict")
        return await transfers.answer(request, handler)

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        response.headers.setdefault(hdrs.CACHE_CONTROL, "no-store")

    site, transfers = _Site(store, vitals, access), Transfers()
    app = web.Application(middlewares=[guard])
    app.on_response_prepare.append(add_headers)
    app.on_cleanup.append(lambda _: store.close())
    verdict = "/api/v1/monitors/{name}/gate/{verdict:promote|reject}"
    app.add_routes(
        [
            web.get("/", site.index),
            web.get("/_static/{name}", site.asset, name="asset"),
            web.get("/runbook", site.runbook, name="runbook"),
            web.get("/metrics", site.metrics),
            web.get("/healthz", site.healthz, name="healthz"),
            web.get("/readyz", site.readyz, name="readyz"),
            web.get("/api/v1/monitors", site.monitors),
            web.get("/api/v1/monitors/{name}/report", site.report),
            web.get("/api/v1/monitors/{name}/history", site.history),
            web.get("/api/v1/monitors/{name}/gate", site.gate),
            web.post("/api/v1/monitors/{name}/gate/verdict", site.answer, name="answer"),
            web.get(verdict, site.verdict, name="verdict"),
            web.post(verdict, site.verdict, name="verdict"),
        ]
    )
    return app


class _Site:
    def __init__(self, store: ReportStore, vitals: Mapping[str, Vitals], access: Access) -> None:
        self._store, self._access = store, access
        self._vitals = vitals
        self._renderings, self._pages = Renderings[bytes](), Renderings[pages.Page]()
        self._alertmanager = pages.alertmanager_url()

    async def healthz(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(self, _: web.Request) -> web.Response:
        # One broken monitor must not take the others' reports out of service. It alerts by itself.
        sound = [state for state in self._vitals.values() if state.ready or not state.failure]
        if sound and all(state.ready for state in sound):
            return web.Response(text="ready\n")
        return web.Response(status=503, text="recovering\n")

    async def metrics(self, _: web.Request) -> web.Response:
        own_reports = {name: stamped for name in self._store.monitors if (stamped := self._store.owned(name))}
        owned = [(self._store.monitors[name], stamped.report) for name, stamped in own_reports.items()]
        body = process_metrics() + worker_metrics(self._store, self._vitals, datetime.now(UTC))
        body += await self._renderings.get("metrics", own_reports, lambda: model_metrics(owned))
        return web.Response(body=body, headers={hdrs.CONTENT_TYPE: CONTENT_TYPE})

    async def index(self, request: web.Request) -> web.Response:
        names = list(self._vitals)  # those of unreadable files too
        name = request.query.get("monitor", names[0] if len(names) == 1 else None)
        if name is None:
            stamps = dict(zip(names, await asyncio.gather(*map(self._latest, names)), strict=True))
            states = {name: self._state(name, stamped) for name, stamped in stamps.items()}
            source = stamps, [state.cause for state in states.values()]
            return _sent(request, await self._pages.get("index", source, lambda: pages.index(states)))
        if name not in names:
            return _sent(request, await asyncio.to_thread(pages.unknown_monitor, name))
        stamped, links = await self._latest(name), Links(name, alertmanager=self._alertmanager)
        state, query = self._state(name, stamped), dict(request.query)

        def render() -> pages.Page:
            return pages.view(
                links, state, stamped.details_for(self._store.monitors[name]) if stamped else None, query
            )

        return _sent(
            request, await self._pages.get(links.to() + request.query_string, (stamped, state.cause), render)
        )

    async def asset(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        if name not in html.ASSETS:
            raise web.HTTPNotFound
        page = await self._pages.get(name, None, lambda: pages.asset(name))
        response = _sent(request, page, "text/css" if name.endswith(".css") else "text/javascript")
        # During an upgrade, another release's worker may get the request. Its answer must not be kept.
        if request.query.get("v") == html.digest(name):
            response.headers[hdrs.CACHE_CONTROL] = "public, max-age=31536000, immutable"
        return response

    async def runbook(self, request: web.Request) -> web.Response:
        return _sent(request, await self._pages.get("runbook", None, pages.runbook))

    async def monitors(self, request: web.Request) -> web.Response:
        parameters(request)
        return _json({"monitors": list(self._store.monitors)})

    async def report(self, request: web.Request) -> web.Response:
        return await self._part_of_report(request, StampedReport.encoded)

    async def history(self, request: web.Request) -> web.Response:
        return await self._part_of_report(
            request, lambda stamped: msgspec.json.encode(stamped.report.history)
        )

    async def _part_of_report(
        self, request: web.Request, encode: Callable[[StampedReport], bytes]
    ) -> web.Response:
        parameters(request)
        stamped = await self._store.latest(self._known(request.match_info["name"]))
        if stamped is None:
            cause = self._vitals[request.match_info["name"]].cause
            return _json({"error": cause or "there is no report yet"}, status=503)
        body = await asyncio.to_thread(encode, stamped)
        stale = staleness(stamped.report, datetime.now(UTC))
        headers = {"Cohortwatch-Stale": stale} if stale else {}
        return web.Response(body=body, content_type="application/json", headers=headers)

    async def gate(self, request: web.Request) -> web.Response:
        """200 for every verdict: Argo Rollouts counts any other status as an error, and reads the body."""
        return _json(await self._decide(request, parameters(request, SELECTORS)))

    async def answer(self, request: web.Request) -> web.Response:
        """The verdict alone, for Argo Rollouts."""
        question = await question_in(request)
        self._access.check(request, gate=True, token_in_body=question.token)
        return _json({"verdict": (await self._decide(request, question.selectors)).verdict})

    async def verdict(self, request: web.Request) -> web.Response:
        """200 only for the verdict in the path: Flagger reads nothing but the status."""
        verdict = (await self._decide(request, parameters(request, SELECTORS))).verdict
        return _json({"verdict": verdict}, status=200 if verdict == request.match_info["verdict"] else 412)

    async def _latest(self, name: str) -> StampedReport | None:
        return await self._store.latest(name) if name in self._store.monitors else None

    def _state(self, name: str, stamped: StampedReport | None) -> pages.State:
        return pages.State(stamped.report if stamped else None, self._vitals[name].cause)

    async def _decide(self, request: web.Request, selectors: dict[str, str]) -> Decision:
        report = await self._store.report(self._known(request.match_info["name"]))
        return decide(report, datetime.now(UTC), **selectors)

    def _known(self, name: str) -> str:
        if name not in self._store.monitors:
            raise web.HTTPNotFound(text="This worker runs no such monitor; see /api/v1/monitors.\n")
        return name


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")


def _sent(request: web.Request, page: pages.Page, kind: str = "text/html") -> web.Response:
    headers, body = {"Vary": "Accept-Encoding"}, page.gzipped
    if "gzip" in request.headers.get(hdrs.ACCEPT_ENCODING, ""):
        headers["Content-Encoding"] = "gzip"
    else:
        body = gzip.decompress(body)
    return web.Response(body=body, status=page.status, content_type=kind, charset="utf-8", headers=headers)
