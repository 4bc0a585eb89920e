"""remit's own metrics, and the mission's id on each line that an activity logs."""

from typing import Any

import structlog
from temporalio import activity
from temporalio.common import MetricMeter
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from remit.activities.admission import Admitted, Application
from remit.activities.requests import EndRequest, Notes, Outcome, mission_id

log = structlog.get_logger("remit.worker")


class Meters(Interceptor):
    def __init__(self, meter: MetricMeter) -> None:
        self._started = meter.create_counter("remit_missions_started", "Missions taken up")
        self._ended = meter.create_counter("remit_missions_ended", "Missions ended, by status")
        self._asks = meter.create_counter("remit_asks_opened", "Asks opened, by kind")
        self._resolved = meter.create_counter("remit_asks_resolved", "Asks resolved, by outcome")
        self._tokens = meter.create_counter("remit_tokens", "Model tokens spent")
        self._cost = meter.create_counter("remit_cost_microusd", "Model cost, in millionths of $")
        self._calls = meter.create_counter("remit_calls", "Calls settled, by kind")

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self)

    def count(self, request: object, result: object) -> None:
        if isinstance(result, Outcome) and (spent := result.spent):
            self._tokens.add(spent.tokens)
            self._cost.add(round(spent.cost_usd * 1e6))
            self._calls.add(spent.model_calls, {"kind": "model"})
            self._calls.add(spent.tool_calls, {"kind": "tool"})
        elif isinstance(result, Admitted) and result.refusal:
            log.warning("mission refused", why=result.refusal)
        elif isinstance(request, Application) and request.terms:
            self._started.add(1)
            log.info("mission started")
        elif isinstance(request, EndRequest):
            self._ended.add(1, {"status": request.ending.status})
            log.info("mission ended", status=request.ending.status)
        elif isinstance(request, Notes):
            for entry in request.entries:
                if entry.kind == "ask":
                    self._asks.add(1, {"kind": entry.data["kind"]})
                    log.info("ask opened", ask=entry.data["id"])
                elif entry.kind == "resolved":
                    self._resolved.add(1, {"outcome": entry.data["outcome"]})
                    log.info("ask resolved", ask=entry.data["ask"], outcome=entry.data["outcome"])


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, meters: Meters) -> None:
        super().__init__(next)
        self._meters = meters

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        kind = activity.info().activity_type
        with structlog.contextvars.bound_contextvars(mission=mission_id(), activity=kind):
            result = await self.next.execute_activity(input)
            self._meters.count(input.args[0] if input.args else None, result)
        return result
