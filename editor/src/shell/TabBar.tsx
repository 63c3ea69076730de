import { CloseButton } from "@mantine/core";
import { IconChevronDown, IconHistory, IconHome, IconPlayerPlay, IconRoute, IconSettings } from "@tabler/icons-react";
import { type MouseEvent, type RefObject, useEffect, useRef, useState } from "react";
import { unsavedFlows, useDrafts } from "../drafts/store";
import { stemOf } from "../model/paths";
import { IconButton } from "../ui/IconButton";
import { openMenu } from "../ui/menu";
import { closeTab, isSame, linkTo, type Tab, useTabs } from "./tabs";

const ICONS = { flow: IconRoute, run: IconPlayerPlay, history: IconHistory, settings: IconSettings };

export function titleOf({ kind, name }: Tab): string {
  return { flow: stemOf(name), run: `Run ${name}`, history: "History", settings: "Settings" }[kind];
}

export function useUnsaved(): string[] {
  return useDrafts(() => unsavedFlows().join("\n")).split("\n");
}

function closeAll(tabs: readonly Tab[]): void {
  for (const tab of tabs) closeTab(tab);
}

function openTabsMenu(event: MouseEvent, listed: readonly Tab[], own: Tab | undefined): void {
  const { tabs, shown } = useTabs.getState();
  const others = tabs.filter((tab) => !isSame(tab, own));
  openMenu(
    event,
    listed.map((tab) => ({
      label: tab.kind === "flow" ? tab.name : titleOf(tab),
      icon: ICONS[tab.kind],
      isChosen: isSame(tab, shown),
      run: () => (location.hash = linkTo(tab.kind, tab.name, tab.query)),
    })),
    [
      own && others.length > 0 && { label: "Close the other tabs", run: () => closeAll(others) },
      { label: "Close all tabs", run: () => closeAll(tabs) },
    ],
  );
}

/** Keeps the shown tab in view as tabs come and go and change their size, and says whether any is out of view. */
function useOverflow(strip: RefObject<HTMLElement | null>, tabs: readonly Tab[]): boolean {
  const [overflows, setOverflows] = useState(false);
  useEffect(() => {
    const element = strip.current;
    if (!element) return;
    const observer = new ResizeObserver(() => {
      element.querySelector("[data-shown]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
      setOverflows(element.scrollWidth > element.clientWidth);
    });
    for (const each of [element, ...element.children]) observer.observe(each);
    return () => observer.disconnect();
  }, [strip, tabs]);
  return overflows;
}

/** Closing a tab loses nothing: a flow's unsaved work is there when it is opened again. */
export function TabBar() {
  const { tabs, shown } = useTabs();
  const unsaved = useUnsaved();
  const strip = useRef<HTMLDivElement>(null);
  const overflows = useOverflow(strip, tabs);
  return (
    <nav className="tabs" aria-label="Open tabs">
      <div className="tab" data-shown={!shown || undefined}>
        <a href="#/" aria-label="Home" aria-current={!shown && "page"}>
          <IconHome size={16} stroke={1.7} />
        </a>
      </div>
      <div className="tab-strip" ref={strip} onWheel={(event) => event.currentTarget.scrollBy(event.deltaY, 0)}>
        {tabs.map((tab) => {
          const [Icon, title, isShown] = [ICONS[tab.kind], titleOf(tab), isSame(tab, shown)];
          return (
            <div
              className="tab"
              key={`${tab.kind} ${tab.name}`}
              data-shown={isShown || undefined}
              onContextMenu={(event) => openTabsMenu(event, [], tab)}
            >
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
      </div>
      {overflows && (
        <IconButton
          icon={IconChevronDown}
          label="All tabs"
          aria-haspopup="menu"
          onClick={(event) => openTabsMenu(event, tabs, shown)}
        />
      )}
    </nav>
  );
}
