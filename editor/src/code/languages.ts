import { closeBrackets } from "@codemirror/autocomplete";
import { history, historyKeymap } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { sql } from "@codemirror/lang-sql";
import { indentUnit, StreamLanguage } from "@codemirror/language";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";

const FORMULA_TOKENS: [RegExp, string | null][] = [
  [/^(?:#.*|\/\*.*?\*\/)/, "comment"],
  [/^(?:"(?:[^"\\]|\\.)*"?|'[^']*'?|:[\p{L}_][\p{L}\p{N}_]*)/u, "string"],
  [/^\d[\w.]*/, "number"],
  [/^(?:in|params|results|flow)\.(?:`[^`]*`?|[\p{L}\p{N}_?]*)/u, "propertyName"],
  [/^(?:if|then|else|let|match|default|for|try|catch|throw|typeof|not|and|or|as|is|nil|true|false|NaN)\b/, "keyword"],
  [/^[\p{L}_][\p{L}\p{N}_?.]*/u, null],
];

/** It only colours. The server's compiler is the judge. */
const formula = StreamLanguage.define({
  token(stream) {
    const found = FORMULA_TOKENS.find(([pattern]) => stream.match(pattern));
    if (!found) stream.next();
    return found?.[1] ?? null;
  },
  languageData: { commentTokens: { line: "#" } },
});

const field = [history(), keymap.of(historyKeymap), closeBrackets(), EditorView.lineWrapping];

export const FORMULA = [field, formula];
export const SQL = [field, lineNumbers(), sql()];
export const PYTHON = [field, lineNumbers(), python(), indentUnit.of("    ")];
