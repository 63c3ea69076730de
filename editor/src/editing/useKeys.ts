import { getHotkeyHandler, useWindowEvent } from "@mantine/hooks";
import { attempt } from "../ui/dialogs";
import type { Action } from "../ui/menu";
import { useModals } from "../ui/modals";

const ALSO: Record<string, string | undefined> = { Delete: "Backspace", "mod+shift+Z": "mod+Y", "/": "shift+/" };

/** In a text, only these are the flow's. Its own text has no undo but the flow's. */
function isForTheFlow(keys: string, target: Element): boolean {
  if (keys === "mod+S") return !useModals.getState().open.length;
  if (document.querySelector("[role=menu], [aria-modal=true]")) return false;
  if (keys === "mod+Enter") return true;
  if (target.closest(".code-page .cm-content")) return keys.endsWith("+Z");
  const isCopyingText = keys === "mod+C" && !getSelection()?.isCollapsed && !target.closest(".canvas");
  return (
    !isCopyingText && !target.closest("input, textarea, [contenteditable], .grid, [role=tree], main [role=tabpanel]")
  );
}

export function useKeys(actions: (target: Element) => (Action | false)[]): void {
  useWindowEvent("keydown", (event) => {
    const target = event.target instanceof Element ? event.target : document.body;
    const bound = actions(target).flatMap((action) => {
      if (!action || !action.keys || !isForTheFlow(action.keys, target)) return [];
      const run = () => attempt(action.run);
      return [action.keys, ALSO[action.keys]].flatMap((keys) => (keys ? [[keys, run] as [string, () => void]] : []));
    });
    getHotkeyHandler(bound)(event);
  });
}
