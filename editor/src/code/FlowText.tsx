import { indentLess, indentMore } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { search, searchKeymap } from "@codemirror/search";
import type { Text } from "@codemirror/state";
import { EditorView, keymap, lineNumbers } from "@codemirror/view";
import { useCallback, useEffect, useRef } from "react";
import type { Finding } from "../api/types";
import { CodeEditor } from "./CodeEditor";

const INDENTING = [
  { key: "Mod-]", run: indentMore },
  { key: "Mod-[", run: indentLess },
];
const EXTENSIONS = [lineNumbers(), yaml(), search({ top: true }), keymap.of([...searchKeymap, ...INDENTING])];

interface Props {
  text: string;
  onChange?: (text: string) => void;
  findings?: Finding[];
  /** A new one brings that line into view. */
  wanted?: { line: number };
}

export function FlowText({ text, onChange, findings, wanted }: Props) {
  const view = useRef<() => EditorView | undefined>(null);
  const underline = useCallback(
    (whole: Text) =>
      (findings ?? []).flatMap(({ line, severity, message, hint }) => {
        if (!line || line > whole.lines) return [];
        const { from, to, text: own } = whole.line(line);
        const indent = own.length - own.trimStart().length;
        return [{ from: from + indent, to, severity, message: [message, hint].filter(Boolean).join("\n") }];
      }),
    [findings],
  );
  useEffect(() => {
    const own = view.current?.();
    if (!own || !wanted) return;
    const anchor = own.state.doc.line(Math.min(wanted.line, own.state.doc.lines)).to;
    own.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: "center" }) });
    own.focus();
  }, [wanted]);
  return (
    <CodeEditor
      ref={view}
      label="The flow's text"
      className="code-page"
      value={text}
      onChange={onChange}
      extensions={EXTENSIONS}
      underline={underline}
    />
  );
}
