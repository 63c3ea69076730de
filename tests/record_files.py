"""Random small JSON and XML files, most of which are alike."""

import json
import random

RECORD_VALUES = {
    "id": [1, 27, -3],
    "price": [1.5, 20.25, 3],
    "day": ["2024-01-31", "2023-12-01"],
    "name": ["Ada", "Bo Li", "Zoë"],
    "code": ["007", "012"],
    "part": [{"n": 1}, {"n": 2, "m": "x"}],
}
ODD_RECORD_VALUES = {
    "id": [None, 1.5, "x", "1,234"],
    "price": [None, "1,5", "1.234,5", "1,234", "N/A"],
    "day": [None, "31.01.2024", "01/02/2024", "13/01/2024", "01/13/2024", "2024-02-30"],
    "name": [None, 5, [1], {"n": 1}],
    "code": [None, 12],
    "part": [None, "text", {"n": "1,5"}],
}


def as_xml(name, value):
    inside = "".join(as_xml(*each) for each in value.items()) if isinstance(value, dict) else value
    return "" if value is None else f"<{name}>{inside}</{name}>"


RECORD_FORMS = {
    "array": ("read_json", lambda records: json.dumps(records, indent=1)),
    "array on one line": ("read_json", json.dumps),
    "lines": ("read_json", lambda records: "".join(json.dumps(each) + "\n" for each in records)),
    "xml": ("read_xml", lambda records: "<rows>\n" + "\n".join(as_xml("row", each) for each in records) + "</rows>"),
}


def random_records(chance, names):
    """A file's records. In some files, one field is missing, has another name, or has odd values."""
    odd = chance.choice(names) if chance.random() < 0.25 else None
    values = {name: RECORD_VALUES[name] for name in names}
    if odd and (odd_values := values.pop(odd)) and chance.random() < 0.8:
        values |= (
            {odd.upper(): odd_values} if chance.random() < 0.2 else {odd: chance.sample(ODD_RECORD_VALUES[odd], 2)}
        )
    count = chance.choice([0, 1, 2, 2, 5, 5, 5])
    return [{name: chance.choice(own) for name, own in values.items()} for _ in range(count)]


TYPES = {"id": "long", "price": "double", "day": "date", "name": "string", "code": "string", "part": "dict"}


def write_record_files(project, folder, form, seed):
    """Returns the type of the reader and its settings. Every third seed declares the fields."""
    kind, text_of = RECORD_FORMS[form]
    chance = random.Random(seed)
    names = chance.sample(list(RECORD_VALUES), 3)
    for at in range(chance.randint(3, 6)):
        text = text_of(random_records(chance, names))
        project.write(f"{folder}/{at}", text[:-9] if chance.random() < 0.05 else text)
    return kind, {"fields": {name: TYPES[name] for name in names}} if seed % 3 == 0 else {}
