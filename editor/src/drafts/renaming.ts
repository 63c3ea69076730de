/** Renames of flows and of steps, which the server applies to the saved files and to the texts of unsaved drafts. */

import { api, body, queries } from "../api/client";
import { flowQuery, refresh } from "../api/queries";
import type { Schemas } from "../api/types";
import { renamesBetween } from "../model/stepIds";
import { renameTab } from "../shell/tabs";
import { followInnerRenames, unsavedSubflows } from "./newSubflows";
import { loadStored, onStoredChange, store } from "./storage";
import { anyDraftOf, type Draft, forget, markSaved, readyToSave, savedOf, unsavedFlows, update } from "./store";

/** A flow's draft as it is about to be saved. */
interface Saving {
  flow: string;
  draft: Draft;
}

export interface StepRenames {
  request: Schemas["StepRenameRequest"];
  /** The flow's new subflows, innermost first, and then the flow. */
  parts: Saving[];
}

const LAST_RENAME = "renamed";

/** The texts of the unsaved drafts. One that cannot be saved as it is stays behind, and its tab says why. */
async function unsavedTexts(except: readonly string[]): Promise<Record<string, string>> {
  const texts = unsavedFlows()
    .filter((flow) => !except.includes(flow))
    .map((flow) =>
      readyToSave(flow).then(
        ({ now }) => [[flow, now.text] as const],
        () => [],
      ),
    );
  return Object.fromEntries((await Promise.all(texts)).flat());
}

/** The draft with the new names in its text, as a draft of the rewritten file. Its earlier revisions have old names. */
function rewritten(draft: Draft, sent: string | undefined, answer: Schemas["RewrittenDraft"] | undefined): Draft {
  if (!answer || draft.now.text !== sent || draft.now.stale === "text") return draft;
  const { text, saved: file } = answer;
  const isOfThatFile = file !== null && draft.saved.version === answer.replaced_version;
  const saved = isOfThatFile ? { ...savedOf(file), ids: draft.saved.ids } : draft.saved;
  if (text === sent && saved.version === draft.saved.version) return draft;
  return { saved, now: { ...draft.now, base: text, text, stale: "tree", fault: undefined }, past: [], future: [] };
}

function rewriteDrafts(sent: Record<string, string>, answers: Schemas["RenameResponse"]["drafts"]): void {
  for (const [flow, text] of Object.entries(sent)) {
    const draft = anyDraftOf(flow);
    const now = draft && rewritten(draft, text, answers[flow]);
    if (now && now !== draft) update(flow, now);
  }
}

export async function flowRenameOf(flow: string, to: string): Promise<Required<Schemas["FlowRenameRequest"]>> {
  const own = unsavedFlows().includes(flow) ? await readyToSave(flow) : undefined;
  if (own?.saved.version === null) throw new Error("it has no file yet\nSave it first.");
  const { version } = own?.saved ?? (await queries.fetchQuery(flowQuery(flow)));
  return { flow, to, version, drafts: await unsavedTexts([]) };
}

/** Its tab and its unsaved changes follow it, also in other windows. */
export async function renameFlow(flow: string, to: string): Promise<void> {
  const request = await flowRenameOf(flow, to);
  const { drafts } = await body(api.POST("/api/renames", { body: request }));
  const { [flow]: ownText, ...others } = request.drafts;
  const own = ownText === undefined ? undefined : anyDraftOf(flow);
  if (own) update(to, rewritten(own, ownText, drafts[flow]));
  else forget(to);
  rewriteDrafts(others, drafts);
  store(LAST_RENAME, { from: flow, to, time: Date.now() });
  await followRename(flow, to);
}

async function followRename(from: string, to: string): Promise<void> {
  renameTab(from, to);
  forget(from);
  await Promise.all([refresh("flows"), refresh("runs"), refresh("check")]);
}

export function followRenamesElsewhere(): void {
  onStoredChange(LAST_RENAME, () => {
    const last = loadStored<{ from: string; to: string }>(LAST_RENAME);
    if (last) void followRename(last.from, last.to);
  });
}

async function partsOf(flow: string): Promise<Saving[]> {
  const draft = await readyToSave(flow);
  const inner = await Promise.all(unsavedSubflows(draft.now).map((each) => partsOf(each.flow)));
  return [...inner.flat(), { flow, draft }];
}

/** What saving a flow must send if steps have new names or have moved into new subflows. Otherwise undefined. */
export async function stepRenamesOf(flow: string): Promise<StepRenames | undefined> {
  const parts = await partsOf(flow);
  const [own, subflows] = [parts.at(-1), parts.slice(0, -1)];
  const steps = renamesBetween(own?.draft.saved.ids, own?.draft.now.ids);
  if (!own || !(steps.size || subflows.length)) return undefined;
  const request = {
    flow,
    version: own.draft.saved.version,
    text: own.draft.now.text,
    steps: Object.fromEntries(steps),
    subflows: Object.fromEntries(subflows.map((each) => [each.flow, each.draft.now.text])),
    drafts: await unsavedTexts(parts.map((each) => each.flow)),
  };
  return { request, parts };
}

export async function saveRenamedSteps({ request, parts }: StepRenames): Promise<void> {
  const { saved, drafts } = await body(api.POST("/api/renames", { body: request }));
  for (const { flow, draft } of parts) {
    const file = saved.find((each) => each.flow === flow);
    if (file) markSaved(file, draft.now);
    if (!draft.saved.key) followInnerRenames(flow, renamesBetween(draft.saved.ids, draft.now.ids));
  }
  rewriteDrafts(request.drafts ?? {}, drafts);
  void refresh("always-on");
}
