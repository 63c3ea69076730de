import signal
import sys
import threading
from types import SimpleNamespace

import uvicorn

from headrace.server.serving import _Server


def test_a_second_signal_may_come_at_any_point_in_the_handling_of_the_first():
    server = _Server(uvicorn.Config("none", log_config=None))
    server.site = SimpleNamespace(stopping=threading.Event())

    def handle_interrupted():
        # Python runs a handler between any two calls, also those of a handler.
        sys.setprofile(lambda *_: server.handle_exit(signal.SIGTERM, None))
        server.handle_exit(signal.SIGTERM, None)

    (thread := threading.Thread(target=handle_interrupted, daemon=True)).start()
    thread.join(10)
    assert (thread.is_alive(), server.should_exit) == (False, True)
