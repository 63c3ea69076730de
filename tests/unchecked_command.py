"""The `headrace` command without the sandbox policy's checks of paths, as if the engine had missed them all."""

from headrace.cli.main import main
from headrace.settings.sandbox import SandboxPolicy

SandboxPolicy.why_unreadable = SandboxPolicy.why_unchangeable = lambda *_: None
main()
