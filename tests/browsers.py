"""The browser of the editor's tests: Chromium, or the system's Firefox if TEST_BROWSER is `firefox`."""

import os
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from support import wait_until

_IS_FIREFOX = os.environ.get("TEST_BROWSER") == "firefox"

# Playwright itself turns off updates and most reports. These stop what Firefox would still fetch or send.
_QUIET = {
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "browser.region.update.enabled": False,
    "dom.push.connection.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
}
_CHOOSE_THEME = """(newValue) => dispatchEvent(
    new StorageEvent("storage", {key: "mantine-color-scheme-value", newValue, storageArea: localStorage}))"""
# In Firefox, Playwright fills a field by setting its value, which React does not take for a user's input.
_INSERT_TEXT = """Object.defineProperty(window, "__pw_bidiInsertText", {
    get: () => (text) => void document.execCommand("insertText", false, text), set() {}})"""


@cache
def _downloads():
    return TemporaryDirectory()


def launch(playwright):
    if not _IS_FIREFOX:
        return playwright.chromium.launch(executable_path=shutil.which("chromium"))
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "Firefox is not on the PATH"
    # This channel drives an unpatched Firefox, through WebDriver BiDi.
    return playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=program,
        firefox_user_prefs={**_QUIET, "ui.prefersReducedMotion": 1},
        env={**os.environ, "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
        downloads_path=_downloads().name,
    )


def new_context(browser, **options):
    """One with no animations. Firefox cannot emulate media features, and has this as a preference."""
    if not _IS_FIREFOX:
        return browser.new_context(reduced_motion="reduce", **options)
    (context := browser.new_context(**options)).add_init_script(_INSERT_TEXT)
    return context


def set_theme(page, theme):
    if _IS_FIREFOX:
        page.evaluate(_CHOOSE_THEME, theme)
    else:
        page.emulate_media(color_scheme=theme)


def double_click(target):
    """Playwright sends Firefox each click in a command of its own, and Firefox takes no two of those for one pair."""
    target.dblclick()
    if _IS_FIREFOX:
        target.dispatch_event("dblclick")


def downloaded(page, act):
    """The name and the bytes of the file that `act` downloads. Playwright does not report Firefox's downloads."""
    if not _IS_FIREFOX:
        with page.expect_download() as download:
            act()
        return download.value.suggested_filename, download.value.path().read_bytes()
    folder = Path(_downloads().name)
    act()
    wait_until(lambda: [path.suffix != ".part" and path.stat().st_size > 0 for path in folder.iterdir()] == [True])
    [path] = folder.iterdir()
    content = path.read_bytes()
    path.unlink()
    return path.name, content
