import { Text } from "@mantine/core";
import { api, body } from "../api/client";
import { confirmWrite } from "../drafts/confirmWrite";
import { save } from "../drafts/disk";
import { stepRenamesOf } from "../drafts/renaming";
import { DialogForm } from "../ui/Form";
import { openModal } from "../ui/modals";
import { RenameEffects } from "./RenameEffects";

/** Saves a flow, and calls `then`. It asks first if other files would change with it, or if there are warnings. */
export async function confirmSave(flow: string, then?: () => unknown, warnings: string[] = []): Promise<void> {
  const write = () => confirmWrite(flow, () => save(flow).then(then), warnings);
  const renames = await stepRenamesOf(flow);
  const effects = renames && (await body(api.POST("/api/drafts/rename", { body: renames.request })));
  if (!effects?.files.length && !effects?.notes.length) return void (await write());
  openModal({
    title: "Save the new step names?",
    size: 640,
    children: (
      <DialogForm verb="Save" act={write} isFirst>
        {effects.files.length > 0 && <Text size="sm">These files name the steps too, and will be changed.</Text>}
        <RenameEffects effects={effects} />
      </DialogForm>
    ),
  });
}
