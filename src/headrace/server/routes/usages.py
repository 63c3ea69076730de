"""The route that finds what uses a flow, a service, a secret or a parameter set."""

from headrace.server.models import MAX_FLOW_BODY
from headrace.server.routes.guard import TheSite, needs, new_router
from headrace.server.work.refactoring.usages import Usage, UsagesRequest, find_usages

router = new_router("usages")


@router.post("/api/usages", **needs("dev", is_audited=False, max_body_size=MAX_FLOW_BODY))
def list_usages(body: UsagesRequest, site: TheSite) -> list[Usage]:
    """Lists the saved flows, tests, services and parameter sets that use something. It changes nothing."""
    for flow in filter(None, [body.flow, body.name if body.kind == "flow" else None]):
        site.files.path_of(flow)
    flows = site.files.names()
    usages = site.workers.run(site.policy, find_usages, flows, body)
    for flow in flows if body.kind == "parameter_set" else ():
        if (last := site.states.last_call(flow)) and body.name in last[0].parameter_sets:
            if not (found := [each for each in usages if (each.kind, each.name) == ("flow", flow)]):
                usages += (found := [Usage(kind="flow", name=flow, places=[])])
            found[0].places.append("its last start")
    return usages
