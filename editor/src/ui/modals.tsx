/** Dialogs that are opened from anywhere. One that is covered by another keeps what was typed in it. */

import { Modal, type ModalProps } from "@mantine/core";
import { createContext, type ReactNode } from "react";
import { create } from "zustand";

type Options = Pick<ModalProps, "size" | "yOffset" | "styles"> & { title: string; children: ReactNode };

export const useModals = create<{ open: (Options & { id: number; opener: Element | null })[] }>(() => ({ open: [] }));

/** Closes the dialog that it is used in. */
export const Closing = createContext<() => void>(() => undefined);

let count = 0;

export function openModal(options: Options): void {
  useModals.setState(({ open }) => ({ open: [...open, { ...options, id: ++count, opener: document.activeElement }] }));
}

export function Modals() {
  const { open } = useModals();
  return open.map(({ id, opener, children, ...options }, at) => {
    const close = () => {
      useModals.setState((now) => ({ open: now.open.filter((each) => each.id !== id) }));
      if (opener instanceof HTMLElement) opener.focus({ preventScroll: true });
    };
    const isTop = at === open.length - 1;
    return (
      <Modal key={id} opened onClose={close} closeOnEscape={isTop} returnFocus={false} zIndex={210 + at} {...options}>
        <Closing value={close}>{children}</Closing>
      </Modal>
    );
  });
}
