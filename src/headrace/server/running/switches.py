"""What has been asked of each flow as a whole. It holds across edits and restarts."""

import json

from headrace.flow.fence import Limits
from headrace.server.answers import DeniedError
from headrace.server.database import Database
from headrace.server.work.asking import Called


class Switches:
    def __init__(self, db: Database) -> None:
        self._db = db

    def disabled(self) -> set[str]:
        return {flow for (flow,) in self._db.select("SELECT flow FROM flows WHERE is_disabled")}

    def set_disabled(self, flow: str, is_disabled: bool) -> None:
        self._set(flow, "is_disabled", is_disabled)

    def refuse_disabled(self, flow: str) -> None:
        if flow in self.disabled():
            raise DeniedError(409, f"{flow} is disabled, by hand or since its upload\nEnable it first.")

    def called(self, flow: str) -> Called:
        """How it was last started to keep running."""
        found = self._db.select("SELECT called FROM flows WHERE flow = ? AND called IS NOT NULL", flow)
        return Called.model_validate(json.loads(found[0][0]) if found else {})

    def set_called(self, flow: str, called: Called) -> None:
        self._set(flow, "called", json.dumps(called.model_dump()))

    def kept(self) -> dict[str, Limits]:
        """Those that are to keep running, each with the limits of whoever started it."""
        found = self._db.select("SELECT flow, kept_for FROM flows WHERE kept_for IS NOT NULL")
        return {flow: Limits(*json.loads(limits)) for flow, limits in found}

    def set_kept(self, flow: str, limits: Limits | None) -> None:
        self._set(flow, "kept_for", limits and json.dumps(limits))

    def forget(self, flow: str) -> None:
        self._db.change("DELETE FROM flows WHERE flow = ?", flow)

    def _set(self, flow: str, column: str, value: object) -> None:
        self._db.change(
            f"INSERT INTO flows (flow, {column}) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET {column} = ?2", flow, value
        )
