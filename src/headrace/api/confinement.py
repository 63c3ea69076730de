"""Has the operating system enforce the sandbox policy too, in case the engine misses a check of its own."""

import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import headrace
from headrace.kernels.cache import cache_folder
from headrace.plan.plan import Plan
from headrace.settings import sandbox
from headrace.state.history import create_state_folder
from headrace.storage import landlock

_LIBRARIES = ("/usr", "/lib", "/lib64", "/nix/store", "/etc/ld.so.cache")
_MACHINE_FACTS = (
    "/dev/urandom", "/etc/localtime", "/etc/zoneinfo", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat",
    "/proc/self/cgroup", "/proc/self/mountinfo", "/proc/sys/vm", "/sys/devices/system", "/sys/fs/cgroup",
)  # fmt: skip
_NETWORK_SETTINGS = (
    "/etc/gai.conf", "/etc/host.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/resolv.conf", "/etc/services",
    "/etc/crypto-policies", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/openssl.cnf", "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf", "/etc/ca-certificates",
)  # fmt: skip
_FILE_VARIABLES = ("LD_LIBRARY_PATH", "SSL_CERT_DIR", "SSL_CERT_FILE", "OPENSSL_CONF", "PYTHONTZPATH")
# What PostgreSQL's client library reads unasked, to find the user's name, password and certificates.
_CLIENT_SETTINGS = ("/etc/passwd", "/etc/krb5.conf", "~/.pgpass", "~/.pg_service.conf", "~/.postgresql")
_CLIENT_VARIABLES = ("PGPASSFILE", "PGSERVICEFILE", "PGSSLCERT", "PGSSLCRL", "PGSSLKEY", "PGSSLROOTCERT", "KRB5_CONFIG")


def enforce_policy(plans: Sequence[Plan]) -> None:
    """Enables Landlock for the steps of confined plans, which must be all that this process will run."""
    policy = sandbox.current()
    if policy is None or not policy.why_confined or any(map(_holds_trusted_code, plans)) or not landlock.version():
        return
    temporary, states = Path(policy.state, "temporary"), [Path(policy.state), *(plan.project.state for plan in plans)]
    # A rule needs a folder that exists.
    for folder in states:
        with suppress(OSError):
            create_state_folder(folder)
    for folder in (temporary, *map(Path, policy.allowed)):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    _move_temporary_files(temporary)
    has_services = any(each.services() for plan in plans for each in plan.steps.values())
    landlock.enable([policy.project, *_needed_files(has_services)], [*policy.allowed, *map(str, states), os.devnull])


def _holds_trusted_code(plan: Plan) -> bool:
    """True if Python steps, plugins or a database's own settings may use files that the policy does not know of."""
    steps = [each.step for each in plan.steps.values()]
    services = [service for each in plan.steps.values() for service, _ in each.services()]
    return (
        any(each.effects.python_path is not None for each in plan.steps.values())
        or any(not type(each).__module__.startswith("headrace.") for each in (*steps, *services))
        or any(risk for service in services for risk in service.risks())
    )


def _needed_files(has_services: bool) -> Iterator[str]:
    """What Python and the libraries that steps use must be able to read."""
    import mimetypes

    yield from (sys.prefix, sys.base_prefix, *filter(None, sys.path), *headrace.__path__)
    yield from map(str, mimetypes.knownfiles)
    yield from (*_LIBRARIES, *_MACHINE_FACTS, *_NETWORK_SETTINGS, *map(str, filter(None, [cache_folder()])))
    yield from map(os.path.expanduser, _CLIENT_SETTINGS if has_services else ())
    for name in (*_FILE_VARIABLES, *(_CLIENT_VARIABLES if has_services else ())):
        yield from filter(None, os.environ.get(name, "").split(os.pathsep))


def _move_temporary_files(folder: Path) -> None:
    """Has libraries put their temporary files in a folder that stays open, since the system's holds others' files."""
    import tempfile

    tempfile.tempdir = os.environ["POLARS_TEMP_DIR"] = str(folder)
    literal = str(folder).replace("'", "''")
    # This setting is the whole process's. SQLite has read its environment variables already.
    with suppress(sqlite3.Error), closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"PRAGMA temp_store_directory = '{literal}'")
