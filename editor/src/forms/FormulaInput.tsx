import {
  acceptCompletion,
  autocompletion,
  type Completion,
  type CompletionContext,
  startCompletion,
} from "@codemirror/autocomplete";
import type { Text as Doc } from "@codemirror/state";
import { EditorView, keymap } from "@codemirror/view";
import { useCallbackRef, useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { use, useCallback, useMemo } from "react";
import { api, body } from "../api/client";
import type { Schemas } from "../api/types";
import { CodeEditor } from "../code/CodeEditor";
import { FORMULA } from "../code/languages";
import { synced } from "../drafts/store";
import type { Value } from "../model/tree";
import { told } from "../ui/wording";
import { FormScope } from "./scope";
import { asCode, codeOf } from "./values";

interface Props {
  label: string;
  value: Value;
  onChange: (value: Value) => void;
  seesRow: boolean;
  /** Such as `sum(in.a)`, which only its step can check. */
  isFunction?: boolean;
  earlier?: [string, string][];
  placeholder?: string;
}

type FormulaContext = Omit<Schemas["CompletionRequest"], "formula" | "cursor">;

const KINDS: Record<string, string | undefined> = {
  field: "A field of the input row.",
  parameter: "A parameter.",
  result: "An earlier result of this step.",
};

/** The server counts code points, and the browser halves of some. */
function offsetOf(text: string, points: number): number {
  return Array.from(text).slice(0, points).join("").length;
}

function complete(formulaContext: FormulaContext, formula: string, cursor: number, signal?: AbortSignal) {
  return body(api.POST("/api/drafts/complete", { body: { ...formulaContext, formula, cursor }, signal }));
}

/** Writes a function's name with its brackets, and goes on to suggest its argument if it takes one. */
function insertCall(view: EditorView, { label, detail }: Completion, from: number, to: number) {
  const hasBrackets = view.state.sliceDoc(to).trimStart().startsWith("(");
  const takesArgument = !hasBrackets && !detail?.startsWith(`${label}()`);
  const insert = hasBrackets ? label : `${label}()`;
  const anchor = from + insert.length - (takesArgument ? 1 : 0);
  view.dispatch({ changes: { from, to, insert }, selection: { anchor }, userEvent: "input.complete" });
  if (takesArgument) startCompletion(view);
}

/** Few people know a step's functions by heart, so an empty line lists them as soon as it has the focus. */
const LIST_AT_ONCE = EditorView.domEventHandlers({
  focus: (_event, view) => void (view.state.doc.length === 0 && !view.state.readOnly && startCompletion(view)),
});

async function suggestions(context: CompletionContext, flow: string, latest: () => FormulaContext | undefined) {
  // The step or its hop may be so new that the flow's text does not have it yet.
  if (context.explicit) await synced(flow).catch(() => undefined);
  await new Promise(requestAnimationFrame);
  const formulaContext = latest();
  if (!formulaContext || !(context.explicit || context.matchBefore(/[\p{L}_][\p{L}\p{N}_]*\.?|`[^`]*/u))) return null;
  const text = context.state.doc.toString();
  const found = await complete(formulaContext, text, Array.from(text.slice(0, context.pos)).length).catch(() => null);
  if (!found || !context.view?.hasFocus) return null;
  const [from, to] = [offsetOf(text, found.start), offsetOf(text, found.end)];
  // After a whole word, Enter is to begin a new line.
  const isWhole = found.suggestions.some((each) => each.kind !== "call" && each.text === text.slice(from, to));
  if (!context.explicit && isWhole) return null;
  const options = found.suggestions.map(({ text: label, kind, detail, help }) => ({
    label,
    detail,
    apply: kind === "call" ? insertCall : undefined,
    info:
      [kind === "function" && detail, help.replaceAll("`", "") || KINDS[kind]].filter(Boolean).join("\n\n") ||
      undefined,
  }));
  return { from, to, options, filter: false };
}

export function FormulaInput({ label, value, onChange, seesRow, isFunction, earlier = [], placeholder }: Props) {
  const { flow, flowRequest, step, setting, gate, fields, samples, isReadOnly } = use(FormScope);
  const text = codeOf(value);
  const formulaContext = flowRequest && {
    ...flowRequest,
    step,
    setting,
    gate: seesRow ? gate : null,
    earlier,
    samples: seesRow ? samples : undefined,
  };
  const latest = useCallbackRef(() => formulaContext);

  const [paused] = useDebouncedValue(JSON.stringify([text, earlier]), 200);
  const { data } = useQuery({
    queryKey: ["formula", flowRequest?.flow, step, setting, paused, seesRow, fields, samples],
    queryFn: async ({ signal }) => formulaContext && { ...(await complete(formulaContext, text, 0, signal)), text },
    enabled: Boolean(formulaContext && text.trim()) && !isFunction,
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const checked = text.trim() ? data : undefined;

  const extensions = useMemo(
    () => [
      FORMULA,
      autocompletion({
        override: [(context) => suggestions(context, flow, latest)],
        activateOnCompletion: ({ label: name }) => name.endsWith("."),
        icons: false,
      }),
      isFunction ? LIST_AT_ONCE : [],
      keymap.of([
        { key: "Tab", run: acceptCompletion },
        { key: "Mod-i", run: startCompletion },
      ]),
    ],
    [flow, latest, isFunction],
  );
  const underline = useCallback(
    (now: Doc) =>
      (checked?.text === now.toString() ? checked.problems : []).map(({ start, end, message, hint, severity }) => ({
        from: offsetOf(checked?.text ?? "", start),
        to: offsetOf(checked?.text ?? "", end),
        severity,
        message: told(message, hint),
      })),
    [checked],
  );

  const [problem] = checked?.problems ?? [];
  return (
    <div className="formula" data-alone={isFunction || !flowRequest || undefined}>
      <CodeEditor
        label={label}
        value={text}
        onChange={isReadOnly ? undefined : (typed) => onChange(typed ? asCode(typed) : undefined)}
        extensions={extensions}
        underline={underline}
        placeholder={placeholder ?? (isReadOnly ? "" : isFunction ? "Pick a function" : "A formula. Ctrl+Space helps.")}
      />
      <output
        className="formula-results"
        aria-label={`Results of ${label}`}
        aria-live="off"
        data-stale={checked?.text !== text || undefined}
      >
        {problem && (
          <div className="message" data-tone={problem.severity}>
            {told(problem.message, problem.hint)}
          </div>
        )}
        {checked?.type && <span className="formula-type">{checked.type}</span>}
        {checked?.results.map((result, at) => (
          <span
            key={at}
            className="formula-result"
            data-tone={result.is_error ? "error" : undefined}
            title={result.text}
          >
            {result.text}
          </span>
        ))}
      </output>
    </div>
  );
}
