import { type Kept, strandedBy } from "../always-on/kept";
import { save } from "../drafts/disk";
import { isUnsaved } from "../drafts/store";
import { confirm } from "../ui/dialogs";
import { counted } from "../ui/wording";
import type { Session } from "./session";

/** It asks first if saving would do more than change the file. `then` follows if it is saved, or need not be. */
export async function saveFlow(
  { flow, draft, drawing, may }: Session,
  kept: Kept,
  then?: () => unknown,
): Promise<void> {
  if (!may.edit || !isUnsaved(draft)) return void (await then?.());
  const author = may.runCode && draft.saved.confinedBy;
  const doubts = [
    ...strandedBy(drawing, kept).map(
      ({ queue, rows }) =>
        `${counted(rows, "row")} at ${queue} would have nowhere to go. The flow will not start again until they are moved or emptied.`,
    ),
    ...(author
      ? [
          `${author} last saved this flow, and may not run code, so it is confined to the project's folders. Your saving it lifts that. Have you read all of it?`,
        ]
      : []),
  ];
  const both = () => save(flow).then(then);
  if (doubts.length) confirm("Save it all the same?", doubts.join("\n\n"), "Save", both, false);
  else await both();
}
