import { type AlwaysOnState, strandedBy } from "../always-on/state";
import { isUnsaved } from "../drafts/store";
import { confirmSave } from "../files/confirmSave";
import { renamedStep, type Renames, renamesBetween } from "../model/stepIds";
import { counted } from "../ui/wording";
import type { Session } from "./session";

/** The queues as they will be named. One at a step that enters or leaves a subflow is left out: the server places it. */
function afterRenames(alwaysOn: AlwaysOnState, renames: Renames): AlwaysOnState {
  const renamed = (queue: string) =>
    queue.replace(/(?<=^| -> )(?:(?! -> )[^.])+/g, (step) => renamedStep(renames, step));
  const depth = (queue: string) => queue.split("/").length;
  const queues = alwaysOn?.queues.filter(({ queue }) => depth(renamed(queue)) === depth(queue)) ?? [];
  return alwaysOn && { ...alwaysOn, queues: queues.map((each) => ({ ...each, queue: renamed(each.queue) })) };
}

/** It asks first if saving would do more than change the file. `then` follows if it is saved, or need not be. */
export async function saveFlow(
  { flow, draft, drawing, may }: Session,
  alwaysOn: AlwaysOnState,
  then?: () => unknown,
): Promise<void> {
  if (!may.edit || !isUnsaved(draft)) return void (await then?.());
  const warnings = strandedBy(drawing, afterRenames(alwaysOn, renamesBetween(draft.saved.ids, draft.now.ids))).map(
    ({ queue, rows }) =>
      `${counted(rows, "row")} at ${queue} would have nowhere to go. The flow will not start again until they are moved or emptied.`,
  );
  await confirmSave(flow, then, warnings);
}
