"""Code completion for a setting that is one call of an aggregate or window function, such as `sum(in.a * in.b)`."""

import re
from collections.abc import Mapping

from headrace.formula.compilation.names import Scope
from headrace.formula.completion import Completion, Suggestion, complete
from headrace.formula.frontend.brackets import open_brackets, tokens_so_far
from headrace.formula.frontend.syntax import Span

_HEAD = re.compile(r"\s*(\w*)")


def complete_call(
    source: str, cursor: int, scope: Scope, forms: Mapping[str, tuple[str, ...]], help: Mapping[str, str]
) -> Completion:
    """Offers the functions of `forms` for the call's name, and a formula's names for its first argument.

    It reports no problem and no type: only the step can check the call.
    """
    head = _HEAD.match(source)
    assert head is not None, "every part is optional"
    if cursor <= head.end():
        start = min(head.start(1), cursor)
        typed = source[start:cursor].lower()
        names = sorted((name for name in forms if typed in name), key=lambda name: not name.startswith(typed))
        found = [Suggestion(name, "call", _signature(name, forms[name]), help.get(name, "")) for name in names]
        return Completion(Span(start, head.end()), found, None, [], None)
    brackets = open_brackets(tokens_so_far(source[:cursor]))
    is_in_argument = any(bracket.opener == "(" and not bracket.commas for bracket in brackets[1:2])
    if not (is_in_argument and any(forms.get(head[1], ("FORMULA",)))):
        return Completion(Span(cursor, cursor), [], None, [], None)
    return complete(source, cursor, scope)._replace(problems=[], type=None)


def _signature(name: str, forms: tuple[str, ...]) -> str:
    return " or ".join(f"{name}({form})" for form in forms)
