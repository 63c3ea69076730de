/** Makes a double click on a button, a link or a menu item count as one click, everywhere on the page. */

const CONTROLS = "button, a[href], [role=button], [role=menuitem], [role=option]";

/** Controls that are meant to be clicked several times in a row. `data-repeats` marks one, or a group of them. */
const REPEATING = "[data-repeats], [aria-haspopup=menu], .react-flow__controls, .ag-header, .mantine-Input-section";

function closest({ target }: Event, selector: string): Element | null {
  return target instanceof Element ? target.closest(selector) : null;
}

function ignore(event: Event): void {
  event.preventDefault();
  event.stopImmediatePropagation();
}

/**
 * The second click is dropped wherever it lands, as the first may have put something else under the pointer: Stop in
 * place of Start, a dialog's button, or the backdrop that would close the dialog. A held Enter key is treated alike.
 */
export function ignoreSecondClicks(): void {
  let first: { isOnControl: boolean; repeating: Element | null } | undefined;
  const onMouse = (event: MouseEvent) => {
    if (event.button !== 0) return;
    const repeating = closest(event, REPEATING);
    if (event.type === "mousedown" && event.detail === 1)
      first = { isOnControl: Boolean(closest(event, CONTROLS)), repeating };
    if (event.detail > 1 && first?.isOnControl && !(repeating && repeating === first.repeating)) ignore(event);
  };
  const onKey = (event: KeyboardEvent) => {
    if (event.repeat && event.key === "Enter" && !closest(event, `textarea, [contenteditable], ${REPEATING}`))
      ignore(event);
  };
  for (const type of ["mousedown", "mouseup", "click", "dblclick"] as const)
    window.addEventListener(type, onMouse, { capture: true });
  window.addEventListener("keydown", onKey, { capture: true });
}
