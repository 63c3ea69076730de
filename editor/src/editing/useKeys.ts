import { getHotkeyHandler, useWindowEvent } from "@mantine/hooks";
import { attempt } from "../ui/dialogs";
import type { Action } from "../ui/menu";
import { useModals } from "../ui/modals";

const ALSO: Record<string, string | undefined> = { Delete: "Backspace", "mod+shift+Z": "mod+Y", "/": "shift+/" };

/** Which keys are the flow's, where the focus is. Its own text has no undo but the flow's. */
function keysAt(target: Element): (keys: string) => boolean {
  if (useModals.getState().open.length) return () => false;
  if (document.querySelector("[role=menu], [aria-modal=true]")) return (keys) => keys === "mod+S";
  const isEverywhere = (keys: string) => keys === "mod+S" || keys === "mod+Enter";
  if (target.closest(".code-page .cm-content")) return (keys) => isEverywhere(keys) || keys.endsWith("+Z");
  if (target.closest("input, textarea, [contenteditable], [role=tree], main [role=tabpanel]")) return isEverywhere;
  return (keys) => keys !== "mod+C" || Boolean(getSelection()?.isCollapsed || target.closest(".canvas"));
}

/** Binds the keys of the actions. They act on what is selected, wherever in the flow the focus is. */
export function useKeys(actions: () => (Action | false)[]): void {
  useWindowEvent("keydown", (event) => {
    const target = event.target instanceof Element ? event.target : document.body;
    const isOwn = keysAt(target);
    const bound = actions().flatMap((action) => {
      if (!action || !action.keys || !isOwn(action.keys)) return [];
      const run = () => attempt(action.run);
      return [action.keys, ALSO[action.keys]].flatMap((keys) => (keys ? [[keys, run] as [string, () => void]] : []));
    });
    getHotkeyHandler(bound)(event);
  });
}
