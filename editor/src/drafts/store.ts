/**
 * The flows that are open, with their unsaved changes.
 *
 * A flow is both a text and a tree. Drawing changes the tree at once, and the server then writes it into the last text
 * that was typed or saved. Typing changes the text, and the server then reads it.
 */

import { create } from "zustand";
import { api, ApiError, body } from "../api/client";
import type { Schemas } from "../api/types";
import { type Renames, type StepIds, typedRenames, withRenames } from "../model/stepIds";
import { isMapping, type Mapping } from "../model/tree";
import { store, storedKeys, onStoredChange, loadStored } from "./storage";

/** A subflow that a collapse has made. It is only a draft until it, or its outer flow, is saved. */
export interface NewSubflow {
  flow: string;
  /** Tells it from any other draft of that name. */
  key: string;
}

export interface Revision {
  /** The last text that was typed, saved or pasted into. */
  base: string;
  text: string;
  tree: Mapping;
  /** Which of the two is still that of an earlier revision. */
  stale?: "text" | "tree";
  /** Why it will stay so. */
  fault?: string;
  ids?: StepIds;
  created?: readonly NewSubflow[];
  /** The pastes whose comments are not in `base` yet, each with the tree that it gave. */
  pastes?: readonly { tree: Mapping; paste: Schemas["Paste"] }[];
}

export interface Saved {
  text: string;
  /** Null if there is no file. */
  version: string | null;
  confinedBy: string | null;
  ids?: StepIds;
  /** That of a `NewSubflow`, until it is saved. */
  key?: string;
}

export interface Draft {
  saved: Saved;
  now: Revision;
  past: Revision[];
  future: Revision[];
  /** Changes of one group are undone together. */
  group?: string;
  /** What is on disk, if that has changed under unsaved work. */
  conflict?: Schemas["Flow"] | "deleted";
  /** True if the draft could not be stored, as the browser's storage is full. */
  isAtRisk?: boolean;
}

/** It has no draft `before` if that has just been opened, and none `now` if it has been discarded. */
type Listener = (flow: string, before: Draft | undefined, now: Draft | undefined) => void;

const MOST_UNDONE = 200;
const ELSEWHERE = "another window";
const DRAFTS_PREFIX = "drafts/";
const UNREADABLE = "The text cannot be drawn until its faults are mended.";

export const useDrafts = create<ReadonlyMap<string, Draft>>(() => new Map());

const syncing = new Map<string, Promise<void>>();
const listeners: Listener[] = [];

export function draftOf(flow: string): Draft | undefined {
  return useDrafts.getState().get(flow);
}

export function isUnsaved({ now, saved }: Draft): boolean {
  return now.stale === "text" || now.text !== saved.text || saved.version === null;
}

/** Also those that have not been opened since the page was loaded. */
export function unsavedFlows(): string[] {
  const open = [...useDrafts.getState()].flatMap(([flow, draft]) => (isUnsaved(draft) ? [flow] : []));
  return [...new Set([...storedKeys(DRAFTS_PREFIX), ...open])];
}

export function storedDraft(flow: string): Draft | undefined {
  const stored = loadStored<Pick<Draft, "saved" | "now">>(DRAFTS_PREFIX + flow);
  return stored && { ...stored, past: [], future: [] };
}

/** The draft, also if it has not been opened since the page was loaded. */
export function anyDraftOf(flow: string): Draft | undefined {
  return draftOf(flow) ?? storedDraft(flow);
}

/** Calls back after each change of a draft that is made in this window. */
export function onDraftChange(listener: Listener): void {
  listeners.push(listener);
}

function show(flow: string, draft: Draft): void {
  useDrafts.setState(new Map(useDrafts.getState()).set(flow, draft), true);
}

/** Syncs the text and the tree in the background. If the server cannot be reached, that is done once it is back. */
export function syncSoon(flow: string): void {
  void synced(flow).catch(() => undefined);
}

export function update(flow: string, draft: Draft): void {
  const before = draftOf(flow);
  const isStored = store(DRAFTS_PREFIX + flow, isUnsaved(draft) ? { saved: draft.saved, now: draft.now } : undefined);
  show(flow, { ...draft, isAtRisk: !isStored });
  for (const listener of listeners) listener(flow, before, draft);
  syncSoon(flow);
}

export function discard(flow: string): void {
  const before = anyDraftOf(flow);
  forget(flow);
  for (const listener of listeners) listener(flow, before, undefined);
}

/** Removes the draft alone, and leaves the subflows that it has made. */
export function forget(flow: string): void {
  store(DRAFTS_PREFIX + flow, undefined);
  useDrafts.setState(new Map([...useDrafts.getState()].filter(([name]) => name !== flow)), true);
}

export function revisionOf({ text, tree }: Schemas["Document"], earlier: Mapping = { entries: [] }): Revision {
  return isMapping(tree)
    ? { base: text, text, tree }
    : { base: text, text, tree: earlier, stale: "tree", fault: UNREADABLE };
}

export function savedOf(file: Schemas["Flow"]): Saved {
  return { text: file.text, version: file.version, confinedBy: file.confined_by };
}

/** The draft once its text is up to date. Rejects if it cannot be saved as it is. */
export async function readyToSave(flow: string): Promise<Draft> {
  const stored = draftOf(flow) ? undefined : storedDraft(flow);
  if (stored) update(flow, stored);
  await synced(flow);
  const draft = draftOf(flow);
  if (!draft) throw new Error(`${flow} is no longer open`);
  if (draft.conflict) throw new Error("its file has changed on disk\nChoose first which of the two to keep.");
  if (draft.now.stale === "text") throw new Error(draft.now.fault);
  return draft;
}

/** Records that the file now holds the revision that was `sent`. */
export function markSaved(file: Schemas["Flow"], sent: Revision): void {
  const draft = draftOf(file.flow);
  if (!draft) return;
  const now = draft.now.text === sent.text && !draft.now.stale ? { ...draft.now, base: file.text } : draft.now;
  update(file.flow, { ...draft, saved: { ...savedOf(file), ids: sent.ids }, now, conflict: undefined });
}

function revise(flow: string, now: Revision, group?: string): void {
  const draft = draftOf(flow);
  if (!draft) return;
  const past = group && group === draft.group ? draft.past : [...draft.past, draft.now].slice(-MOST_UNDONE);
  update(flow, { ...draft, now, past, future: [], group });
}

/** What a change does that its new tree does not show. */
interface Effects {
  renames?: Renames;
  creates?: NewSubflow;
  paste?: Schemas["Paste"];
}

/** Does nothing while the tree is behind the text. */
export function draw(flow: string, change: (tree: Mapping) => Mapping, group?: string, effects: Effects = {}): void {
  const now = draftOf(flow)?.now;
  if (!now || now.stale === "tree") return;
  const tree = change(now.tree);
  const ids = effects.renames ? withRenames(now.ids, effects.renames) : now.ids;
  const created = effects.creates ? [...(now.created ?? []), effects.creates] : now.created;
  const pastes = effects.paste ? [...(now.pastes ?? []), { tree, paste: effects.paste }] : now.pastes;
  if (tree !== now.tree) revise(flow, { ...now, tree, stale: "text", fault: undefined, ids, created, pastes }, group);
}

export function type(flow: string, text: string, group: string): void {
  const now = draftOf(flow)?.now;
  if (now) revise(flow, { ...now, base: text, text, stale: "tree", fault: undefined, pastes: undefined }, group);
}

export function undo(flow: string): void {
  const draft = draftOf(flow);
  const now = draft?.past.at(-1);
  if (!draft || !now) return;
  update(flow, {
    ...draft,
    now,
    past: draft.past.slice(0, -1),
    future: [draft.now, ...draft.future],
    group: undefined,
  });
}

export function redo(flow: string): void {
  const draft = draftOf(flow);
  const [now, ...future] = draft?.future ?? [];
  if (draft && now) update(flow, { ...draft, now, past: [...draft.past, draft.now], future, group: undefined });
}

/** Resolves when its text and its tree agree, or cannot. Rejects if the server cannot say now. */
export function synced(flow: string): Promise<void> {
  const running = syncing.get(flow) ?? sync(flow).finally(() => syncing.delete(flow));
  syncing.set(flow, running);
  return running.then(() => (unsynced(flow) ? synced(flow) : undefined));
}

function unsynced(flow: string): Revision | undefined {
  const now = draftOf(flow)?.now;
  return now?.stale && !now.fault ? now : undefined;
}

/** Why the server has refused a change. Any other error is thrown again, as the request may work later. */
function refusal(error: unknown): string {
  if (!(error instanceof ApiError) || error.isTransient) throw error;
  return error.message;
}

async function sync(flow: string): Promise<void> {
  const sent = unsynced(flow);
  if (!sent) return;
  const now = await completed(flow, sent).catch((error: unknown) => ({ ...sent, fault: refusal(error) }));
  const draft = draftOf(flow);
  if (draft?.now === sent) update(flow, { ...draft, now });
}

async function completed(
  flow: string,
  { base, text, tree, stale, ids, created, pastes = [] }: Revision,
): Promise<Revision> {
  if (stale === "tree") {
    const read = revisionOf(await body(api.POST("/api/drafts/edit", { body: { flow, text } })), tree);
    return { ...read, ids: withRenames(ids, typedRenames(tree, read.tree)), created };
  }
  const write = (change: Pick<Schemas["WriteDraftRequest"], "tree" | "paste">) =>
    body(api.POST("/api/drafts/write", { body: { flow, text: base, ...change } }));
  // A tree holds no comments, so what is pasted becomes part of the text that later changes are written into.
  // One that is refused is passed over, as a later change may have mended it.
  for (const each of pastes) base = (await write(each).catch((error: unknown) => void refusal(error))) ?? base;
  const written = await write({ tree });
  return { base, tree, text: written, ids, created };
}

/** The other window writes and keeps its changes itself. `onGone` is for when it has saved or dropped them. */
export function followOtherWindows(onGone: (flow: string) => void): void {
  onStoredChange(DRAFTS_PREFIX, (flow) => {
    const [own, stored] = [draftOf(flow), storedDraft(flow)];
    const past = own?.group === ELSEWHERE ? own.past : own?.past.concat(own.now).slice(-MOST_UNDONE);
    if (past && stored) show(flow, { ...stored, past, group: ELSEWHERE });
    else if (own && !own.isAtRisk) onGone(flow);
  });
  window.addEventListener("focus", () => [...useDrafts.getState().keys()].forEach(syncSoon));
  window.addEventListener("beforeunload", (event) => {
    if ([...useDrafts.getState().values()].some((draft) => draft.isAtRisk)) event.preventDefault();
  });
}
