/** Keeps a flow's draft and the drafts of the subflows that it has made by a collapse in step with each other. */

import { typeOf } from "../model/gates";
import { type Gate, mapHops } from "../model/hops";
import { fromProject } from "../model/paths";
import { type Renames, renamesBetween, type StepIds, withRenames } from "../model/stepIds";
import { entries, get, type Mapping, textOf } from "../model/tree";
import { closeTab } from "../shell/tabs";
import {
  anyDraftOf,
  discard,
  type Draft,
  type NewSubflow,
  onDraftChange,
  type Revision,
  unsavedFlows,
  update,
  useDrafts,
} from "./store";

/** The drafts of new subflows whose collapse has been undone, by key, for a redo. */
const undone = new Map<string, Draft>();

/** The subflows that this revision of a flow has made, and that have no file yet. */
export function unsavedSubflows({ created = [] }: Revision): NewSubflow[] {
  return created.filter(({ flow, key }) => anyDraftOf(flow)?.saved.key === key);
}

/** Drops the drafts of the subflows whose collapse is undone, and restores those whose collapse is redone. */
function followCollapses(before: Revision | undefined, now: Revision | undefined): void {
  for (const { flow, key } of before ? unsavedSubflows(before) : []) {
    const draft = anyDraftOf(flow);
    if (!draft || now?.created?.some((each) => each.key === key)) continue;
    undone.set(key, draft);
    closeTab({ kind: "flow", name: flow });
    discard(flow);
  }
  for (const { flow, key } of now?.created ?? []) {
    const draft = undone.get(key);
    undone.delete(key);
    if (draft && !anyDraftOf(flow)) update(flow, draft);
  }
}

function stepsIncluding(outer: string, tree: Mapping, inner: string): string[] {
  return entries(get(tree, "steps"))
    .filter(({ value }) => typeOf(value) === "subflow" && fromProject(outer, textOf(get(value, "flow"))) === inner)
    .map(({ key }) => key);
}

function withInnerGates(revision: Revision, steps: readonly string[], renames: Renames): Revision {
  const end = (gate: Gate) =>
    steps.includes(gate.step) ? { ...gate, gate: renames.get(gate.gate) ?? gate.gate } : gate;
  const tree = mapHops(revision.tree, (hop) => ({ source: end(hop.source), target: end(hop.target) }));
  return revision.stale === "tree" ? revision : { ...revision, tree, stale: "text" };
}

/**
 * Gives the drafts of outer flows the new names of a subflow's steps, in every revision that undo can reach. The hops to
 * a subflow that `isNew` are renamed too. For any other subflow, the server does that when the subflow is saved.
 */
export function followInnerRenames(inner: string, renames: Renames, isNew = false): void {
  for (const flow of renames.size ? new Set([...useDrafts.getState().keys(), ...unsavedFlows()]) : []) {
    const draft = anyDraftOf(flow);
    const stepsIn = ({ tree }: Revision) => stepsIncluding(flow, tree, inner);
    if (!draft || ![draft.now, ...draft.past, ...draft.future].some((each) => stepsIn(each).length)) continue;
    // Only the steps that a collapse has moved there have ids. All of a new subflow's steps have been moved.
    const withInnerRenames = (ids: StepIds | undefined, steps: readonly string[]) => {
      const moved = steps
        .flatMap((step) => [...renames].map(([from, to]) => [`${step}/${from}`, `${step}/${to}`] as const))
        .filter(([from]) => draft.saved.key ?? ids?.some(([name]) => name === from));
      return moved.length ? withRenames(ids, new Map(moved)) : ids;
    };
    const renamed = (revision: Revision) => {
      const steps = stepsIn(revision);
      if (!steps.length) return revision;
      const withIds = { ...revision, ids: withInnerRenames(revision.ids, steps) };
      return isNew ? withInnerGates(withIds, steps, renames) : withIds;
    };
    const saved = { ...draft.saved, ids: withInnerRenames(draft.saved.ids, stepsIn(draft.now)) };
    const [past, future] = [draft.past.map(renamed), draft.future.map(renamed)];
    update(flow, { ...draft, saved, now: renamed(draft.now), past, future });
  }
}

export function followNewSubflows(): void {
  onDraftChange((flow, before, now) => {
    followCollapses(before?.now, now?.now);
    if (before && now?.saved.key && before.now.ids !== now.now.ids)
      followInnerRenames(flow, renamesBetween(before.now.ids, now.now.ids), true);
  });
}
