"""Routes for health checks and Prometheus."""

from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from headrace.server.routes.guard import TheSite, needs, new_router

router = new_router("monitoring")


@router.get("/health", **needs("nobody"))
async def check_health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/metrics", **needs("viewer", response_class=PlainTextResponse))
def read_metrics(site: TheSite) -> Response:
    totals = site.scheduler.skips.totals()
    skipped = {flow: totals.get(flow, 0) for flow in site.scheduler.due_times()}
    return Response(site.metrics.as_text(site.monitor.health(), skipped), media_type=CONTENT_TYPE_PLAIN_0_0_4)
