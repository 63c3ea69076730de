/** What is open. A tab is its address after the #, so each can be linked to, and Back goes to the one before. */

import { create } from "zustand";
import { inPath } from "../api/client";
import { store, loadStored } from "../drafts/storage";

type Kind = "flow" | "run" | "history" | "settings";

export interface Tab {
  kind: Kind;
  /** A flow's file, a run's number, or a page of the settings. */
  name: string;
  /** What follows the ? in its address, such as the way into a subflow. Another query replaces it in the same tab. */
  query?: string;
}

const KINDS: readonly string[] = ["flow", "run", "history", "settings"] satisfies Kind[];

/** With none shown, it is the home page. */
export const useTabs = create<{ tabs: Tab[]; shown?: Tab }>(() => ({ tabs: [] }));

export function isSame(a: Tab, b: Tab | undefined): boolean {
  return a.kind === b?.kind && (a.name === b.name || a.kind === "settings");
}

export function linkTo(kind: Kind, name: string | number = "", query = ""): string {
  return `#/${kind}/${inPath(String(name))}${query && `?${query}`}`;
}

export function openTab(kind: Kind, name: string | number = ""): void {
  location.hash = linkTo(kind, name);
}

export function closeTab(tab: Tab): void {
  const { tabs, shown } = useTabs.getState();
  const at = tabs.findIndex((each) => isSame(tab, each));
  if (at < 0) return;
  const next = isSame(tab, shown) ? (tabs[at - 1] ?? tabs[at + 1]) : shown;
  history.replaceState(null, "", next ? linkTo(next.kind, next.name, next.query) : "#/");
  show(tabs.toSpliced(at, 1), next);
}

/** Makes a flow's tab, and the ways into subflows that lead through it, follow the flow to its new name. */
export function renameTab(from: string, to: string): void {
  const { tabs, shown } = useTabs.getState();
  const renamed = (tab: Tab): Tab => {
    if (tab.kind !== "flow") return tab;
    const pairs = [...new URLSearchParams(tab.query)].map(([key, value]) => [
      key,
      key === "in" && value === from ? to : value,
    ]);
    return { ...tab, name: tab.name === from ? to : tab.name, query: new URLSearchParams(pairs).toString() };
  };
  const next = shown && renamed(shown);
  if (next) history.replaceState(null, "", linkTo(next.kind, next.name, next.query));
  const all = tabs.map(renamed);
  show(
    all.filter((tab, at) => all.findIndex((each) => isSame(tab, each)) === at),
    next,
  );
}

function show(tabs: Tab[], shown: Tab | undefined): void {
  useTabs.setState({ tabs, shown });
  store("tabs", tabs);
}

function addressed(): Tab | undefined {
  const [path = "", query] = location.hash.split("?");
  const [, kind = "", ...rest] = path.split("/");
  try {
    return KINDS.includes(kind) ? { kind: kind as Kind, name: decodeURIComponent(rest.join("/")), query } : undefined;
  } catch {
    return undefined;
  }
}

function follow(tabs: Tab[]): void {
  const shown = addressed();
  const at = tabs.findIndex((each) => isSame(each, shown));
  show(shown ? tabs.toSpliced(at < 0 ? tabs.length : at, 1, shown) : tabs, shown);
}

export function followAddress(): void {
  follow(loadStored<Tab[]>("tabs") ?? []);
  window.addEventListener("hashchange", () => follow(useTabs.getState().tabs));
}
