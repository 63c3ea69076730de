"""An always-on flow on a server, controlled through the API."""


class AlwaysOnFlow:
    def __init__(self, site, name, steps, *hops, **top):
        self.site, self.name = site, f"{name}.flow.json"
        site.flow(steps, *hops, file=self.name, **top)

    def do(self, verb, *steps, status=None, **more):
        return self.site.operator.post(f"always-on/{self.name}", status, verb=verb, steps=steps, **more)

    @property
    def state(self):
        return self.site.dev.get(f"always-on/{self.name}")

    @property
    def statuses(self):
        return [each["status"] for each in self.state["steps"].values()]

    @property
    def waiting(self):
        return {each["queue"]: each["rows"] for each in self.state["queues"] if each["rows"]}

    def lines(self):
        path = self.site.folder / self.name.replace("flow.json", "csv")
        return path.read_text().split()[1:] if path.exists() else []
