/** Drafts and their files: opening, saving, and noticing what others have changed. */

import { api, ApiError, body, queries } from "../api/client";
import { flowQuery, refresh } from "../api/queries";
import type { Schemas } from "../api/types";
import { renamedStep, renamesBetween, type StepIds, typedRenames, withRenames } from "../model/stepIds";
import { closeTab } from "../shell/tabs";
import { saveRenamedSteps, stepRenamesOf } from "./renaming";
import {
  anyDraftOf,
  type Draft,
  draftOf,
  forget,
  isUnsaved,
  markSaved,
  readyToSave,
  revisionOf,
  savedOf,
  storedDraft,
  update,
} from "./store";

type File = Schemas["Flow"];

const saving = new Map<string, Promise<void>>();

/** The saved flow, or undefined if it has no file. */
export function fileOf(flow: string): Promise<File | undefined> {
  return queries.fetchQuery(flowQuery(flow)).catch((error: unknown) => {
    if (error instanceof ApiError && error.status === 404) return undefined;
    throw error;
  });
}

function begin(file: File): void {
  update(file.flow, { saved: savedOf(file), now: revisionOf(file), past: [], future: [] });
}

export async function openDraft(flow: string): Promise<null> {
  const stored = anyDraftOf(flow);
  if (stored) update(flow, stored);
  else begin(await queries.fetchQuery(flowQuery(flow)));
  return null;
}

/** With no text, it has no steps. */
export async function createFlow(flow: string, text?: string): Promise<void> {
  await body(api.PUT("/api/flows/{flow}", { params: { path: { flow } }, body: { version: null, text } }));
  await refresh("flows");
}

/** One at a time, so that none is refused for the version that the one before has just replaced. */
export function save(flow: string): Promise<void> {
  const own = (saving.get(flow) ?? Promise.resolve()).catch(() => undefined).then(() => write(flow));
  saving.set(flow, own);
  return own;
}

async function write(flow: string): Promise<void> {
  if (!draftOf(flow)) return;
  const renames = await stepRenamesOf(flow);
  if (renames) await saveRenamedSteps(renames);
  else {
    const { saved, now } = await readyToSave(flow);
    const change = { version: saved.version, text: now.text };
    markSaved(await body(api.PUT("/api/flows/{flow}", { params: { path: { flow } }, body: change })), now);
  }
  void refresh("flows");
}

/** A flow with no unsaved work follows its file. */
export async function lookAtDisk(flow: string): Promise<void> {
  await saving.get(flow)?.catch(() => undefined);
  const lastSave = saving.get(flow);
  const file = await fileOf(flow);
  const draft = draftOf(flow);
  if (!draft || saving.get(flow) !== lastSave) return;
  if ((file?.version ?? null) === draft.saved.version) update(flow, { ...draft, conflict: undefined });
  else if (file && (!isUnsaved(draft) || (file.text === draft.now.text && !draft.now.stale))) begin(file);
  else update(flow, { ...draft, conflict: file ?? "deleted" });
}

/** The ids of a file's steps, which another window or user may have renamed. */
function idsOf(file: File, { saved, now }: Draft): StepIds | undefined {
  if (file.version === saved.version) return saved.ids;
  if (file.text === now.text) return now.ids;
  const savedNames = renamesBetween(now.ids, saved.ids);
  const found = [...typedRenames(now.tree, revisionOf(file, now.tree).tree)];
  return withRenames(saved.ids, new Map(found.map(([own, theirs]) => [renamedStep(savedNames, own), theirs])));
}

/** The next save then replaces what is on disk. */
export function keepMine(flow: string): void {
  const draft = draftOf(flow);
  if (!draft?.conflict) return;
  const file = draft.conflict;
  const saved = file === "deleted" ? { ...draft.saved, version: null } : { ...savedOf(file), ids: idsOf(file, draft) };
  update(flow, { ...draft, saved, conflict: undefined });
}

/** Back to what is saved, or for a new subflow to how it was made. It can be undone. */
export async function revert(flow: string): Promise<void> {
  const before = draftOf(flow);
  if (before?.saved.key && (storedDraft(flow) ?? before.isAtRisk)) {
    const { text } = before.saved;
    const now = revisionOf(await body(api.POST("/api/drafts/edit", { body: { flow, text } })));
    if (draftOf(flow) === before) update(flow, { ...before, now, past: [...before.past, before.now], future: [] });
    return;
  }
  const file = await (before?.saved.key ? fileOf(flow) : queries.fetchQuery(flowQuery(flow)));
  const draft = draftOf(flow);
  if (!draft || draft.now !== before?.now) return;
  if (!file) {
    // Another window has undone the collapse.
    closeTab({ kind: "flow", name: flow });
    return forget(flow);
  }
  const past = draft.now.text === file.text && !draft.now.stale ? draft.past : [...draft.past, draft.now];
  const ids = idsOf(file, draft);
  const created = file.text === draft.now.text ? draft.now.created : undefined;
  update(flow, { saved: { ...savedOf(file), ids }, now: { ...revisionOf(file), ids, created }, past, future: [] });
}
