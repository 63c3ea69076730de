"""The secrets that a project has stored, each encrypted. Only its server changes them."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from headrace.data.errors import Fault, FlowError, reason
from headrace.settings import sandbox
from headrace.storage.durable import write_atomically
from headrace.storage.versioned import read_entries, write_entries

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

ACCOUNT_KEYS = {"token_url": False, "client_id": False, "client_secret": True, "username": False, "password": True}
"""The parameters of a service account's set, each with whether it is secret. They are stored as ACCOUNT/KEY."""


class Vault:
    """A project's store of encrypted secrets."""

    def __init__(self, state: Path) -> None:
        self.state = state
        self.key_file = Path(os.environ.get("HEADRACE_KEY_FILE") or state / "secrets.key").absolute()
        self._path = state / "secrets.json"

    @classmethod
    def in_use(cls, state: Path) -> "Vault":
        """The vault that applies. Under a server it is the server's, whichever project a flow belongs to."""
        return cls(Path(found.state) if (found := sandbox.current()) else state)

    def value_of(self, name: str) -> str | None:
        """A secret's value, from the environment or else from the store. Raises FlowError."""
        sandbox.authorise_secret(name)
        return os.environ[name] if name in os.environ else self.stored(name)

    def has(self, name: str) -> bool:
        return name in os.environ or name in read_entries(self._path)

    def stored(self, name: str) -> str | None:
        if (entry := read_entries(self._path).get(name)) is None:
            return None
        from cryptography.fernet import InvalidToken

        try:
            return self._cipher().decrypt(entry["sealed"]).decode()
        except InvalidToken:
            message = f"the secrets in {self._path} were stored with another key than {self.key_file}"
            raise FlowError(Fault(message)) from None

    def version_of(self, name: str) -> str | None:
        """A text that changes whenever the secret is stored. It is random, so it tells nothing about the value."""
        # A Fernet token starts with its time and its random initialisation vector, which take 25 bytes.
        return (entry := read_entries(self._path).get(name)) and entry["sealed"][:32]

    def changes(self) -> dict[str, tuple[datetime, str]]:
        """When each secret was last set, and by whom."""
        return {
            name: (datetime.fromisoformat(entry["time"]), entry["by"])
            for name, entry in sorted(read_entries(self._path).items())
        }

    def change(self, values: Mapping[str, str | None], by: str) -> None:
        """Stores secrets on behalf of the user `by`. A value of None deletes the secret."""
        entries = read_entries(self._path)
        if not (entries or self.key_file.exists()):
            from cryptography.fernet import Fernet

            write_atomically(self.key_file, Fernet.generate_key(), 0o600)
        cipher, time = self._cipher(), datetime.now(UTC).isoformat(timespec="seconds")
        for name, value in values.items():
            entries.pop(name, None)
            if value is not None:
                entries[name] = {"sealed": cipher.encrypt(value.encode()).decode(), "time": time, "by": by}
        write_entries(self._path, entries)

    def _cipher(self) -> "Fernet":
        from cryptography.fernet import Fernet

        try:
            return Fernet(self.key_file.read_bytes().strip())
        except (OSError, ValueError) as error:
            why = reason(error) if isinstance(error, OSError) else "it is not a key"
            message = f"cannot read {self.key_file}, the key of the stored secrets: {why}"
            if_lost = f"If it is lost, delete {self._path} and store them anew."
            raise FlowError(Fault(message, hint=f"Put it back, or name it in HEADRACE_KEY_FILE. {if_lost}")) from None
