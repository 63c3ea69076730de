import { completionStatus } from "@codemirror/autocomplete";
import { standardKeymap, toggleComment } from "@codemirror/commands";
import { bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, setDiagnostics } from "@codemirror/lint";
import { Annotation, Compartment, EditorState, type Extension, type Text, Transaction } from "@codemirror/state";
import { EditorView, keymap, placeholder as hinted, tooltips } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { type Ref, useEffect, useEffectEvent, useImperativeHandle, useLayoutEffect, useRef } from "react";
import "./code.css";

interface Props {
  label: string;
  value: string;
  /** Unless set, it can only be read. */
  onChange?: (text: string) => void;
  /** Must be the same from one drawing to the next, unless it is to be replaced. */
  extensions: Extension;
  /** The same holds for this. */
  underline?: (text: Text) => Diagnostic[];
  placeholder?: string;
  className?: string;
  ref?: Ref<() => EditorView | undefined>;
}

const fromOutside = Annotation.define<boolean>();
const changeable = new Compartment();

/** Only the part that differs is replaced, so that the cursor and the view stay where they are. */
function difference(old: string, wanted: string) {
  let [from, rest] = [0, 0];
  const shorter = Math.min(old.length, wanted.length);
  while (from < shorter && old[from] === wanted[from]) from++;
  while (from + rest < shorter && old.at(-rest - 1) === wanted.at(-rest - 1)) rest++;
  return { from, to: old.length - rest, insert: wanted.slice(from, wanted.length - rest) };
}

export function CodeEditor({
  label,
  value,
  onChange,
  extensions,
  underline,
  placeholder = "",
  className = "code-field",
  ref,
}: Props) {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(undefined);
  const isReadOnly = !onChange;
  const changed = useEffectEvent((text: string) => onChange?.(text));
  const initial = useEffectEvent(() => value);
  useImperativeHandle(ref, () => () => view.current, []);

  useLayoutEffect(() => {
    const made = new EditorView({
      parent: parent.current ?? undefined,
      doc: initial(),
      extensions: [
        changeable.of([]),
        keymap.of([...standardKeymap, { key: "Mod-/", run: toggleComment }]),
        syntaxHighlighting(classHighlighter),
        bracketMatching(),
        tooltips({ parent: document.getElementById("tooltips") ?? undefined }),
        // Escape closes the list of suggestions, and must leave the dialog around it open.
        EditorView.contentAttributes.of(({ state }) => ({
          "data-mantine-stop-propagation": String(completionStatus(state) !== null),
        })),
        EditorView.updateListener.of(({ transactions, state }) => {
          if (transactions.some((each) => each.docChanged && !each.annotation(fromOutside)))
            changed(state.doc.toString());
        }),
      ],
    });
    view.current = made;
    return () => made.destroy();
  }, []);

  useLayoutEffect(() => {
    const labelled = EditorView.contentAttributes.of({ "aria-label": label, tabindex: "0" });
    const own = [extensions, labelled, hinted(placeholder), EditorState.readOnly.of(isReadOnly)];
    view.current?.dispatch({ effects: changeable.reconfigure(own) });
  }, [extensions, label, placeholder, isReadOnly]);

  useLayoutEffect(() => {
    const old = view.current?.state.doc.toString() ?? value;
    const annotations = [fromOutside.of(true), Transaction.addToHistory.of(false)];
    if (old !== value) view.current?.dispatch({ changes: difference(old, value), annotations });
  }, [value]);

  useEffect(() => {
    if (underline) view.current?.dispatch(setDiagnostics(view.current.state, underline(view.current.state.doc)));
  }, [underline, extensions]);

  return <div ref={parent} className={`code ${className}`} />;
}
