"""A commit that was cut short, by a crash or a lost connection."""

from headrace.data.errors import RunError
from headrace.flow.service import Opened
from headrace.runners.always_on.station import Station
from headrace.store.change import Change


def settle(station: Station) -> bool:
    """Finds out whether it took effect, and has the queues agree. Returns whether it did."""
    intent, plant, context = station.intent, station.plant, station.context
    assert intent is not None, "there is a doubt"

    def token_in(name: str | None) -> str | None:
        if name is None:
            plant.journal.recover()
            return path.read_text(encoding="ascii") if (path := station.folder / "mark").exists() else None
        if name not in context.services:
            raise RunError(f"it was committing to the service {name}, which the flow no longer has\nPut that back.")
        opened: Opened = context.opened.get(context.services[name].usable())
        return opened.marked(station.mark_name)

    is_done = all(token_in(name) == intent.token for name in intent.marks)
    change = Change.intended(plant.queues, intent)
    if is_done:
        change.commit()
    else:
        change.discard()
    station.intent = None
    station.temporary.clear_temporary_files()
    return is_done
