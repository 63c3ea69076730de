"""Paths that are patterns, or that a formula gives for each row."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from headrace.data.batch import Batch
from headrace.data.credentials import mask_urls
from headrace.data.errors import here
from headrace.data.flat import counting
from headrace.data.frames import repeated
from headrace.data.text import json_texts
from headrace.data.types import LONG, NIL, STRING, type_name
from headrace.formula.frontend.syntax import FormulaError
from headrace.sdk.context import Context
from headrace.sdk.rejections import refused, united
from headrace.settings import sandbox
from headrace.settings.parameters import folder_of
from headrace.settings.types import STANDARD_STREAM, Formula
from headrace.storage.landlock import unrestricted
from headrace.storage.schemes import unknown_scheme, why_not_a_path

_WAY_UP = re.compile(r"(?:^|[/\\])\.\.(?:[/\\]|\Z)")


def is_pattern(path: Path) -> bool:
    """True if the path has the wildcards `*`, `?` or `**`, and no file has that very name. Brackets are not special."""
    return bool(re.search(r"[*?]", str(path))) and not os.path.lexists(path)


def is_stream(path: Path) -> bool:
    """True for standard input or output, a pipe or a device."""
    is_standard = path == STANDARD_STREAM or str(path).startswith(("/dev/std", "/dev/fd/"))
    return is_standard or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))  # noqa: PTH110, PTH112, PTH113 - Path's can raise


def matches(pattern: Path) -> list[Path]:
    """The files, in name order. Hidden ones are left out, and so are the locks that Office keeps beside open files."""
    paths = {path for path in _found(pattern) if not os.path.isdir(path)}  # noqa: PTH112 - Path.is_dir can raise
    found = (path for path in sandbox.filter_matches(paths) if not path.name.startswith("~$"))
    return sorted(found, key=lambda path: path.parts)


def closed_folders(pattern: Path) -> list[Path]:
    """The unreadable folders that a pattern's wildcards lead into, in which `matches` finds nothing."""
    above = (folder for folder in pattern.parents if is_pattern(folder))
    found = {path for folder in above for path in _found(folder) if path.name != "lost+found"}
    return sorted(
        path for path in sandbox.filter_matches(found) if path.is_dir() and not os.access(path, os.R_OK | os.X_OK)
    )


def _found(pattern: Path) -> set[Path]:
    """All that a pattern names. Landlock would make a link that leads outside look empty, where it must be refused."""
    return unrestricted(set, _expanded(pattern.parts, here()))


def _expanded(parts: Sequence[str], folder: Path) -> Iterator[Path]:
    """Expands a pattern. `**` follows no link to a folder, which could lead to the same files again."""
    at = parts.index("**") if "**" in parts else len(parts)
    pattern = str(Path(*parts[:at])).replace("[", "[[]")
    for top in (folder / name for name in glob.iglob(pattern, root_dir=folder)):  # noqa: PTH207 - it gives hidden files
        if at == len(parts):
            yield top
            continue
        for below, inner, _ in os.walk(top):
            inner[:] = [name for name in inner if not name.startswith(".")]
            yield from _expanded(parts[at + 1 :] or ["*"], Path(below))


def paths_of(setting: Path | Formula, batch: Batch, context: Context) -> tuple[pl.Series, Batch, Batch]:
    """Evaluates a path setting. Returns the good rows' full paths (with any final slash), those rows, and the error
    rows.
    """
    if isinstance(setting, Path):
        return repeated(str(setting), STRING, len(batch)), batch, refused(batch.cleared(), context, None, "")
    values, good, failed = context.calculate({setting.setting: setting}, batch)
    paths, why = checked_paths(setting, values[setting.setting], context)
    if why.null_count() < len(why):
        is_wrong = why.is_not_null()
        wrong = refused(good.filter(is_wrong), context, setting.setting, why.filter(is_wrong))
        return paths.filter(~is_wrong), good.filter(~is_wrong), united(failed, wrong)
    return paths, good, failed


def checked_paths(setting: Formula, text: pl.Series, context: Context) -> tuple[pl.Series, pl.Series]:
    """Turns a formula's values into full paths. Also returns, for each value that cannot be one, the reason."""
    if text.dtype not in (STRING, NIL):
        context.refuse(setting.fault(FormulaError(f"a path is a string, not a {type_name(text.dtype)}"), context.step))
        text = repeated(None, STRING, len(text))
    text = text.cast(STRING)
    start, different = re.compile(_own_start(setting)), text.unique() if len(text) > 1 else text
    full, ends = list[str | None](), list[str | None]()
    for each in different.to_list():
        if each and (scheme := unknown_scheme(each)):
            full.append(None)
            ends.append(f" {why_not_a_path(scheme)}")
            continue
        # A value such as ../../x must not lead out of the folder that the formula puts it in.
        is_astray = each is not None and _WAY_UP.search(start.sub("", each, count=1)) is not None
        is_path = not is_astray and each and "\0" not in each
        path = _full(each, setting) if is_path else None
        why = sandbox.why_not_read(Path(path)) if path else "has .. inside it" if is_astray else "is not a path"
        full.append(None if why else path)
        ends.append(why and f" {why}")
    whys = pl.Series(ends, dtype=STRING)
    if any(ends):
        named = [
            mask_urls(each, is_one_url=True) if each and end else each
            for each, end in zip(different, ends, strict=True)
        ]
        whys = json_texts(pl.Series(named, dtype=STRING)) + whys
    found = pl.Series(full, dtype=STRING), whys
    if len(text) <= 1:
        return found
    places = text.replace_strict(different, counting(len(different)), return_dtype=LONG)
    return found[0].gather(places), found[1].gather(places)


def _own_start(formula: Formula) -> str:
    """A pattern for the ../ that a path may start with: as many as the formula has, or any if it names no folder."""
    starts = re.findall(r"""["']((?:\.\.?/)+)""", formula.text)
    most = max(start.count("../") for start in starts) if starts else ""
    return rf"^(?:\./)?(?:\.\.[/\\]){{0,{most}}}"


def _full(text: str, formula: Formula) -> str:
    return os.path.normpath(folder_of(text, formula.place) / text) + ("/" if text.endswith("/") else "")
