"""Detects fields whose inferred type would give wrong results in a sort or as a key, and refuses such flows."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product

import polars as pl

from headrace.data.errors import Fault, quoted
from headrace.data.types import DOUBLE
from headrace.formats.core.table import DetectionReport, SuggestedType, TypeHazard
from headrace.formats.core.text_fields import NIL_WORDS
from headrace.formats.inference.shapes import DATE_SHAPE, MISSING_SHAPE, NUMBER_SHAPE
from headrace.sdk.comparisons import ComparisonKind
from headrace.sdk.context import Context

Hazards = Mapping[tuple[str, ComparisonKind], TypeHazard]
"""Hazards by field name and by the use of the field that would go wrong."""

_VALUES_JUDGED = 50
# It is compiled only if it is needed, as that adds to the start-up of a small run.
_SHAPES = (
    rf"(?P<date>(?:[A-Z][a-z]{{2}},? )?(?:{DATE_SHAPE})|\d\d?/\d{{4}}|\d\d/[A-Z][a-z]{{2}}/\d{{4}}:.*)"
    rf"|(?P<number>(?:{NUMBER_SHAPE})(?: [A-Za-z]{{2,3}}\.?)?|[A-Z]{{3}} ?-?[\d,.' ]+[.,]\d\d)"
    rf"|(?P<missing>{MISSING_SHAPE})"
)
_SIGN = re.compile(r"[^\d\s.,'()+\u2212-]+")


def text_hazards(name: str, text: pl.Series) -> Hazards:
    """The hazard of sorting a text field, if most of its first values look like numbers or dates."""
    found: dict[str | None, list[str]] = {}
    values = (each for part in _parts(text) for each in part if each is not None and each not in NIL_WORDS)
    for value in islice(values, _VALUES_JUDGED):
        if len(found.get(None, ())) * 2 >= _VALUES_JUDGED:
            return {}
        shape = re.fullmatch(_SHAPES, value := value[:60].strip())
        found.setdefault(shape and shape.lastgroup if value else "missing", []).append(value)
    numbers, dates, others, missing = (found.get(shape, []) for shape in ("number", "date", None, "missing"))
    odd = [value for value in (*others, *missing) if value]
    beside = f" beside {quoted(odd[0])}" if odd else ""
    outcome = f", which makes an error row of {quoted(odd[0])}" if odd else ""
    if len(dates) > len(numbers) + len(others):
        kind = "datetime" if ":" in dates[0] else "date"
        advice = f"`{kind}`, with a `format` unless it is ISO 8601{outcome}"
        return _unordered(name, f"dates such as {quoted(dates[0])}{beside}", advice, SuggestedType(kind))
    if len(numbers) > len(dates) + len(others) and not _are_codes(numbers):
        signs = tuple(dict.fromkeys(sign for number in numbers for sign in _SIGN.findall(number) if sign not in "eE"))
        currency = f", with {' and '.join(map(quoted, signs[:3]))} in `currency`" if signs else ""
        advice = f"`double` or `decimal(P,S)`{currency}{outcome}"
        declaration = SuggestedType("double", signs) if signs else None
        return _unordered(name, f"numbers such as {quoted(numbers[0])}{beside}", advice, declaration)
    return {}


def _parts(text: pl.Series) -> Iterator[list[str | None]]:
    return (text[at : at + _VALUES_JUDGED].to_list() for at in range(0, len(text), _VALUES_JUDGED))


def mixed_type_hazards(name: str) -> Hazards:
    """The hazard of sorting a field that is text because its type differs from one file to another."""
    return _unordered(name, "numbers or dates in some files", "the type that they have")


def double_hazards(name: str, text: pl.Series, plain: pl.Series) -> Hazards:
    """The hazard of keying on an inferred double that spells one number in two ways. `plain` is `text` normalised."""
    numbers = plain.cast(DOUBLE, strict=False)
    if text.n_unique() == numbers.n_unique():
        return {}
    spellings = pl.DataFrame({"text": text, "number": numbers}).unique("text", maintain_order=True)
    twice = spellings.filter(pl.col("number").is_duplicated())
    one, other, *_ = twice.filter(pl.col("number").eq_missing(pl.col("number").first()))["text"]
    why = f"it was read as a double, so {quoted(one)} and {quoted(other)} would be one key"
    return {
        (name, ComparisonKind.KEY): TypeHazard(
            why, "Declare it in `fields` as `string` to keep them apart, or as `double`."
        )
    }


def is_compared(name: str, use: ComparisonKind, context: Context) -> bool:
    """Whether a later step sorts, or matches, by this field of a reader."""
    return any(later.use is use and later.concerns(name) for later in context.plan.later_comparisons)


def refuse_wrong_comparisons(reports: Iterable[DetectionReport], context: Context) -> None:
    """Refuses a reader if a later step would sort or key on one of its fields that has a hazard for that use."""
    faults: dict[str, Fault] = {}
    for found in reports:
        for ((name, unfit), caution), later in product(found.hazards.items(), context.plan.later_comparisons):
            if later.use is unfit and later.concerns(name):
                doing = (
                    f"orders by the field {quoted(name)}"
                    if unfit is ComparisonKind.ORDER
                    else f"has the key {quoted(name)}"
                )
                hint = f"{caution.advice} `fields` lists all that are read, and `headrace detect` prints such a list."
                faults.setdefault(name, context.fault((), f"step {later.step} {doing}, but {caution.why}", hint))
    context.refuse(*faults.values())


def _are_codes(numbers: list[str]) -> bool:
    """True for telephone numbers, and for postal codes and the like that are of one length and so sort rightly."""
    if all(re.fullmatch(r"\+[\d ]{7,}", number) for number in numbers):
        return True
    is_padded = any(number.startswith("0") or len(number) > 15 for number in numbers)
    return is_padded and all(number.isdecimal() and len(number) == len(numbers[0]) for number in numbers)


def _unordered(name: str, holds: str, kind: str, declaration: SuggestedType | None = None) -> Hazards:
    why = f"it was left as text though it holds {holds}, which would come in the wrong order"
    advice = f"Declare it in `fields` as {kind}; or as `string`, to compare it as text."
    return {(name, ComparisonKind.ORDER): TypeHazard(why, advice, declaration)}
