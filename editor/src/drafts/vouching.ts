import { queries } from "../api/client";
import type { User } from "../api/types";
import { confirm } from "../ui/dialogs";
import { draftOf } from "./store";

/** For whatever writes that flow's steps to a file. It asks first if that lifts their confinement, or has other doubts. */
export function vouching(flow: string, write: () => unknown, doubts: string[] = []): unknown {
  const author = queries.getQueryData<User>(["me"])?.grants.includes("run_code") && draftOf(flow)?.saved.confinedBy;
  const lifted = `${author || ""} last saved this flow, and may not run code, so it is confined to the project's folders. What you save of it is not. Have you read all of it?`;
  const all = author ? [...doubts, lifted] : doubts;
  return all.length ? confirm("Save it all the same?", all.join("\n\n"), "Save", write, false) : write();
}
