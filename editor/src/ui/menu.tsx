/** One menu for the whole page, which opens at the pointer or below a button. */

import { Menu, Text } from "@mantine/core";
import { type Icon, IconCheck } from "@tabler/icons-react";
import { Fragment, type MouseEvent as ReactMouseEvent } from "react";
import { create } from "zustand";
import { attempt } from "./dialogs";

export interface Action {
  label: string;
  run: () => unknown;
  icon?: Icon;
  /** Such as `mod+Z`. */
  keys?: string;
  isDanger?: boolean;
  isChosen?: boolean;
}

/** Actions that belong together. What is false is left out. */
export type Section = (Action | string | false | undefined)[];

interface Opened {
  x: number;
  y: number;
  sections: (Action | string)[][];
  opener: Element | null;
}

const useMenu = create<{ opened?: Opened }>(() => ({}));

export function keysInWords(keys: string): string {
  return keys.replace("mod", navigator.userAgent.includes("Mac") ? "⌘" : "Ctrl").replace("shift", "Shift");
}

export function openMenu(event: ReactMouseEvent | MouseEvent, ...all: Section[]): void {
  event.preventDefault();
  event.stopPropagation();
  const button = event.type === "click" ? (event.currentTarget as Element).getBoundingClientRect() : undefined;
  const sections = all
    .map((section) => section.filter((each) => each !== false && each !== undefined))
    .filter((section) => section.some((each) => typeof each !== "string"));
  const at = { x: button?.left ?? event.clientX, y: button?.bottom ?? event.clientY };
  useMenu.setState({ opened: sections.length ? { ...at, sections, opener: document.activeElement } : undefined });
}

export function PageMenu() {
  const { opened } = useMenu();
  if (!opened) return null;
  const close = () => {
    useMenu.setState({ opened: undefined });
    // Before the action, so that a dialog that it opens gives the focus back there too.
    if (opened.opener instanceof HTMLElement) opened.opener.focus({ preventScroll: true });
  };
  const item = ({ label, run, icon, keys, isDanger, isChosen }: Action) => {
    const Icon = isChosen ? IconCheck : icon;
    return (
      <Menu.Item
        key={label}
        color={isDanger ? "var(--bad)" : undefined}
        leftSection={Icon ? <Icon size={15} stroke={1.7} /> : <span style={{ width: 15 }} />}
        rightSection={
          keys && (
            <Text fz={12} c="dimmed" ml="lg" aria-hidden>
              {keysInWords(keys)}
            </Text>
          )
        }
        aria-current={isChosen}
        onClick={() => {
          close();
          attempt(run);
        }}
      >
        {label}
      </Menu.Item>
    );
  };
  return (
    <Menu
      key={`${String(opened.x)} ${String(opened.y)}`}
      opened
      onClose={close}
      closeOnItemClick={false}
      returnFocus={false}
      clickOutsideEvents={["pointerdown"]}
      position="bottom-start"
      offset={2}
      middlewares={{ flip: true, shift: { crossAxis: true, padding: 8 } }}
      zIndex={400}
    >
      <Menu.Target>
        <button
          aria-label="Menu"
          tabIndex={-1}
          style={{ all: "unset", position: "fixed", left: opened.x, top: opened.y }}
        />
      </Menu.Target>
      <Menu.Dropdown
        miw={190}
        maw="min(480px, 94vw)"
        mah="96vh"
        className="scrolls"
        onContextMenu={(event) => event.preventDefault()}
      >
        {opened.sections.map((section, at) => (
          <Fragment key={at}>
            {at > 0 && <Menu.Divider />}
            {section.map((each) =>
              typeof each === "string" ? <Menu.Label key={each}>{each}</Menu.Label> : item(each),
            )}
          </Fragment>
        ))}
      </Menu.Dropdown>
    </Menu>
  );
}
