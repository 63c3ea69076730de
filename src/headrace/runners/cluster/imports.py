"""Users' own modules on a worker, which outlives their runs. No run may get another's, or an earlier version."""

import importlib
import pkgutil
import sys
import threading
from collections.abc import Sequence

from headrace.data.errors import RunError

_lock = threading.Lock()
_live: list["OwnImports"] = []


class OwnImports:
    _path: list[str]

    def __init__(self, python_path: Sequence[str], beside: Sequence[str]) -> None:
        """Steps put the folders `beside` their code on the path themselves."""
        with _lock:
            lent = {folder for each in _live for folder in each._path}
            self._path = [folder for folder in python_path if folder in lent or folder not in sys.path]
            folders = [*self._path, *(folder for folder in beside if folder in lent or folder not in sys.path)]
            self._names = {
                module.name: folder for folder in reversed(folders) for module in pkgutil.iter_modules([folder])
            }
            for other in _live:
                for name in (name for name, folder in self._names.items() if other._names.get(name, folder) != folder):
                    raise RunError(
                        f"another run on this worker has a module {name} too, in {other._names[name]}\n"
                        "Run this one later, or on another `node`."
                    )
            sys.path += self._path
            importlib.invalidate_caches()
            _live.append(self)

    def close(self) -> None:
        with _lock:
            if self not in _live:
                return
            _live.remove(self)
            for folder in self._path:
                sys.path.remove(folder)
            for name, module in list(sys.modules.items()):
                top = name.partition(".")[0]
                is_own = top in self._names and str(getattr(module, "__file__", "")).startswith(self._names[top])
                if is_own and not any(top in other._names for other in _live):
                    del sys.modules[name]
