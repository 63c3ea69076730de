"""Routes for the rows that wait in an always-on flow's queues."""

from headrace.server.routes.guard import new_router

router = new_router("queues")
