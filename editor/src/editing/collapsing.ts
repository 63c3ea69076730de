/** Moves the selected steps into a new subflow, whose file is written when the flow is saved. */

import { api, body, queries } from "../api/client";
import { flowsQuery } from "../api/queries";
import { stepId } from "../canvas/drawing";
import { confirmWrite } from "../drafts/confirmWrite";
import { draftOf, draw, synced, unsavedFlows, update } from "../drafts/store";
import { collapsed } from "../model/collapse";
import { typeOf } from "../model/gates";
import { endingOf, folderOf, within } from "../model/paths";
import { stepNames } from "../model/steps";
import { get, unusedName } from "../model/tree";
import { ask } from "../ui/dialogs";
import { counted } from "../ui/wording";
import type { Session } from "./session";
import { nameFault } from "./stepActions";

export function collapse(session: Session): void {
  const { flow, drawing, selectedSteps: steps } = session;
  if (!steps.length) return;
  const boundaryStep = steps.find((name) => ["input", "output"].includes(typeOf(get(drawing.tree, "steps", name))));
  if (boundaryStep) throw new Error(`${boundaryStep} is a gate of this flow, and must stay in it`);
  const others = stepNames(drawing.tree).filter((name) => !steps.includes(name));
  const flows = [...(queries.getQueryData(flowsQuery.queryKey) ?? []).map((each) => each.flow), ...unsavedFlows()];
  const fileOf = (name: string) => name + endingOf(flow);
  const isTaken = (name: string) => flows.includes(within(folderOf(flow), fileOf(name)));
  const taken = [...others];
  while (isTaken(unusedName("group", taken))) taken.push(unusedName("group", taken));
  ask({
    title: `Collapse ${counted(steps.length, "step")} into a subflow`,
    label: "Name",
    verb: "Collapse",
    initial: unusedName("group", taken),
    note: (name) => `They move to a new file, ${fileOf(name)}, which is written when you save this flow.`,
    fault: (name) => nameFault(name, others) ?? (isTaken(name) ? `${fileOf(name)} is there already.` : undefined),
    act: (name) => confirmWrite(flow, () => moveOut(session, name, fileOf(name))),
  });
}

async function moveOut(session: Session, name: string, file: string): Promise<void> {
  const { flow, drawing, selectedSteps } = session;
  const unchanged = () => {
    const now = draftOf(flow)?.now;
    if (now?.tree !== drawing.tree) throw new Error("the flow has changed meanwhile\nSelect the steps again.");
    return now.text;
  };
  await synced(flow);
  const { outer, inner, renames } = collapsed(drawing.tree, drawing.places, selectedSteps, name, `./${file}`);
  const creates = { flow: within(folderOf(flow), file), key: String(Math.random()) };
  // It is written into the flow's own text, so that the steps keep their comments.
  const request = { flow: creates.flow, text: unchanged(), tree: inner };
  const text = await body(api.POST("/api/drafts/write", { body: request }));
  unchanged();
  const saved = { text, version: null, confinedBy: session.draft.saved.confinedBy, key: creates.key };
  update(creates.flow, { saved, now: { base: text, text, tree: inner }, past: [], future: [] });
  draw(flow, () => outer, undefined, { renames, creates });
  session.setSelected(new Set([stepId(name)]));
}
