import { type Kept, strandedBy } from "../always-on/kept";
import { save } from "../drafts/disk";
import { isUnsaved } from "../drafts/store";
import { vouching } from "../drafts/vouching";
import { counted } from "../ui/wording";
import type { Session } from "./session";

/** It asks first if saving would do more than change the file. `then` follows if it is saved, or need not be. */
export async function saveFlow(
  { flow, draft, drawing, may }: Session,
  kept: Kept,
  then?: () => unknown,
): Promise<void> {
  if (!may.edit || !isUnsaved(draft)) return void (await then?.());
  const doubts = strandedBy(drawing, kept).map(
    ({ queue, rows }) =>
      `${counted(rows, "row")} at ${queue} would have nowhere to go. The flow will not start again until they are moved or emptied.`,
  );
  await vouching(flow, () => save(flow).then(then), doubts);
}
