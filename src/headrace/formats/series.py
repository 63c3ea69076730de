"""One reader for all the files of a pattern, from what was detected in some."""

from collections import Counter
from collections.abc import Collection, Mapping

from headrace.data.errors import counted
from headrace.formats.columns import loosely
from headrace.formats.detection import Detection

# Set for a pattern, one file's would misread another: 04/08/2025, or 1.250.
_OF_ONE_FILE = ("separator", "quote", "escape", "skip_rows", "decimal", "thousands", "sheet")
_WIDER = {frozenset(("long", "double")): "double", frozenset(("date", "datetime")): "datetime"}


def for_series(found: Mapping[str, Detection], given: Collection[str]) -> Detection:
    """`found` is by the files' names. Only what was `given` says how a file is spelled; the rest is found for each."""
    first, *_ = found.values()
    if first.format == "fixed_width":
        return first._replace(notes=[f"the columns are those of {next(iter(found))}", *first.notes])
    headers: dict[str, str] = {}
    types: dict[str, dict[str, None]] = {}
    files = Counter[str]()
    for each in found.values():
        own = each.settings.get("fields", {})
        for header, declared in own.items():
            name = headers.setdefault(loosely(header), header)
            name = header if name in own else name
            kind = each.likely.get(header, declared["type"] if isinstance(declared, dict) else declared)
            types.setdefault(name, {}).update({kind: None} if kind else {})
            files[name] += 1
    settings = {name: value for name, value in first.settings.items() if name in given or name not in _OF_ONE_FILE}
    settings["fields"] = {
        name: next(iter(kinds)) if len(kinds) == 1 else _WIDER.get(frozenset(kinds), "string")
        for name, kinds in types.items()
    }
    notes = [
        f"looked at {counted(len(found), 'file')}; each one's separator, titles and spellings are found as it is read"
    ]
    mixed = (name for name, kinds in types.items() if len(kinds) > 1 and settings["fields"][name] == "string")
    notes += [f"field {name} is text, as its type differs from one file to another" for name in mixed]
    if (lacking := [name for name in types if files[name] < len(found)]) and first.format in ("csv", "excel"):
        settings["optional"] = lacking
        notes.append(f"only some have {', '.join(lacking)}; if a column was renamed, use `aliases`")
    for file, each in found.items():
        unsure = (name for name, kind in each.likely.items() if kind)
        notes += [f"{file}: field {name} reads two ways, so it needs a `format` or `decimal`" for name in unsure]
    return Detection(first.format, settings, notes)
