"""The header that picks a workload."""

from msgspec.structs import replace
from starlette.requests import Request

from idpr.errors import BadInput
from idpr.gateway.call import Call

HEADER = "x-idpr-workload"


def with_workload(call: Call, request: Request) -> Call:
    name = request.headers.get(HEADER)
    if not name:
        return call
    if call.workload not in (None, name):
        raise BadInput("X-IDPR-Workload and the model name different workloads: give one of them.")
    return replace(call, workload=name)
