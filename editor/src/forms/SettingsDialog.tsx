import { Button, Group, Modal, Text } from "@mantine/core";
import { type ReactNode, useCallback, useEffect } from "react";
import { settingOf } from "../model/findings";
import { useModals } from "../ui/modals";
import { Split } from "../ui/Split";
import { labelOf } from "../ui/wording";

interface Props {
  title: ReactNode;
  about?: ReactNode;
  /** The setting to go to at once. */
  setting?: string;
  /** Below the form. */
  preview?: ReactNode;
  onClose: () => void;
  /** Takes back all that was changed in it. Unless set, nothing can be changed. */
  onCancel?: () => void;
  children: ReactNode;
}

/** The dialog focuses its form, and the form fills, in any order. So it is done after each, until the user acts. */
function focusSetting(form: HTMLElement, setting: string): () => void {
  const row = `.setting[aria-label="${CSS.escape(labelOf(settingOf({ setting }) ?? ""))}"]`;
  const focus = () => form.querySelector<HTMLElement>(`${row} :is(input, textarea, .cm-content, button)`)?.focus();
  const observer = new MutationObserver(focus);
  const over = new AbortController();
  const stop = () => {
    observer.disconnect();
    over.abort();
  };
  observer.observe(form, { childList: true, subtree: true });
  form.addEventListener("focus", focus, { signal: over.signal });
  for (const act of ["pointerdown", "keydown", "beforeinput"]) {
    document.addEventListener(act, stop, { capture: true, signal: over.signal });
  }
  return stop;
}

/** Changes count as they are made, so closing it in any way but Cancel loses nothing. */
export function SettingsDialog({ title, about, setting, preview, onClose, onCancel, children }: Props) {
  const isCovered = useModals().open.length > 0;
  useEffect(() => {
    const opener = document.activeElement;
    return () => {
      if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
    };
  }, []);
  const leadFocus = useCallback(
    (form: HTMLDivElement) => (setting ? focusSetting(form, setting) : undefined),
    [setting],
  );
  return (
    <Modal.Root
      opened
      onClose={onClose}
      size="min(1180px, 94vw)"
      yOffset="2.5vh"
      closeOnEscape={!isCovered}
      closeOnClickOutside={false}
      returnFocus={false}
      transitionProps={{ duration: 0 }}
    >
      <Modal.Overlay backgroundOpacity={0.45} />
      <Modal.Content
        styles={{
          content: { height: "min(95vh, 960px)", display: "flex", flexDirection: "column", overflow: "hidden" },
        }}
      >
        <Group px="lg" py={10} gap="sm" wrap="nowrap" style={{ borderBottom: "1px solid var(--line)" }}>
          {title}
          <Text size="xs" c="dimmed" className="fill" lineClamp={2}>
            {about}
          </Text>
          {onCancel && (
            <Button variant="default" flex="none" onClick={onCancel}>
              Cancel
            </Button>
          )}
          <Button flex="none" onClick={onClose}>
            {onCancel ? "Done" : "Close"}
          </Button>
        </Group>
        <Modal.Body p={0} className="fill">
          <Split label="The height of the preview" isVertical size={36} aside={preview}>
            <div
              ref={leadFocus}
              className="scrolls dialog-form"
              style={{ height: "100%", padding: "16px 20px", outline: "none" }}
              tabIndex={-1}
              data-autofocus
            >
              {children}
            </div>
          </Split>
        </Modal.Body>
      </Modal.Content>
    </Modal.Root>
  );
}
