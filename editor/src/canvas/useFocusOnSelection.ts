import { type RefObject, useEffect } from "react";

/** Moves the focus from a step that is not selected to one that is, or else to the canvas. */
function focusOnSelection(canvas: HTMLElement | null): void {
  if (!canvas || !document.activeElement?.matches(".react-flow__node:not(.selected)")) return;
  (canvas.querySelector<HTMLElement>(".react-flow__node.selected") ?? canvas).focus({ preventScroll: true });
}

/**
 * Enter, the arrows and Shift+F10 go to the step that has the focus. Drawing a hop, Ctrl-clicking or pasting would
 * leave the focus, unseen, on another step than the selected one, so it is moved.
 */
export function useFocusOnSelection(canvas: RefObject<HTMLElement | null>, selected: ReadonlySet<string>): void {
  useEffect(() => {
    // React Flow draws a new selection after this.
    const follow = () => void setTimeout(() => focusOnSelection(canvas.current));
    if (selected.size) follow();
    window.addEventListener("pointerup", follow, { capture: true });
    return () => window.removeEventListener("pointerup", follow, { capture: true });
  }, [canvas, selected]);
}
