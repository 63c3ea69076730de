import { CloseButton } from "@mantine/core";
import { IconHistory, IconHome, IconPlayerPlay, IconRoute, IconSettings } from "@tabler/icons-react";
import { useEffect, useRef } from "react";
import { unsavedFlows, useDrafts } from "../drafts/store";
import { stemOf } from "../model/paths";
import { closeTab, isSame, linkTo, type Tab, useTabs } from "./tabs";

const ICONS = { flow: IconRoute, run: IconPlayerPlay, history: IconHistory, settings: IconSettings };

export function titleOf({ kind, name }: Tab): string {
  return { flow: stemOf(name), run: `Run ${name}`, history: "History", settings: "Settings" }[kind];
}

export function useUnsaved(): string[] {
  return useDrafts(() => unsavedFlows().join("\n")).split("\n");
}

/** Closing a tab loses nothing: a flow's unsaved work is there when it is opened again. */
export function TabBar() {
  const { tabs, shown } = useTabs();
  const unsaved = useUnsaved();
  const bar = useRef<HTMLElement>(null);
  useEffect(() => void bar.current?.querySelector("[data-shown]")?.scrollIntoView({ block: "nearest" }), [shown]);
  return (
    <nav className="tabs" aria-label="Open tabs" ref={bar}>
      <div className="tab" data-shown={!shown || undefined}>
        <a href="#/" aria-label="Home" aria-current={!shown && "page"}>
          <IconHome size={16} stroke={1.7} />
        </a>
      </div>
      {tabs.map((tab) => {
        const [Icon, title, isShown] = [ICONS[tab.kind], titleOf(tab), isSame(tab, shown)];
        return (
          <div className="tab" key={`${tab.kind} ${tab.name}`} data-shown={isShown || undefined}>
            <a
              href={linkTo(tab.kind, tab.name, tab.query)}
              title={tab.kind === "flow" ? tab.name : undefined}
              aria-current={isShown && "page"}
            >
              <Icon size={15} stroke={1.7} />
              <span>{title}</span>
              {tab.kind === "flow" && unsaved.includes(tab.name) && (
                <i className="dot" role="img" aria-label="unsaved" />
              )}
            </a>
            <CloseButton size="sm" aria-label={`Close ${title}`} onClick={() => closeTab(tab)} />
          </div>
        );
      })}
    </nav>
  );
}
