/** What the server needs to check or preview a flow as it is in the editor, with all unsaved work that it depends on. */

import { useWindowEvent } from "@mantine/hooks";
import { useEffect, useMemo, useState } from "react";
import type { FlowRequest } from "../api/types";
import { openDraft } from "../drafts/disk";
import { type Draft, storedDraft, unsavedFlows, useDrafts } from "../drafts/store";
import { typeOf } from "../model/gates";
import { entries, get } from "../model/tree";
import type { Nest } from "./nesting";

/** The unsaved drafts, including those from before a reload and those of other windows. */
function useUnsavedDrafts(isNeeded: boolean): [string, Draft][] {
  const open = useDrafts();
  const [storageEvent, setStorageEvent] = useState<StorageEvent>();
  useWindowEvent("storage", setStorageEvent);
  // A draft whose text was behind its drawing when the page was left catches up once it is open.
  useEffect(() => {
    for (const flow of isNeeded ? unsavedFlows() : []) if (storedDraft(flow)?.now.stale) void openDraft(flow);
  }, [isNeeded]);
  return useMemo(
    () =>
      (isNeeded ? unsavedFlows() : []).flatMap((flow): [string, Draft][] => {
        const draft = open.get(flow) ?? storedDraft(flow);
        return draft ? [[flow, draft]] : [];
      }),
    // eslint-disable-next-line react-hooks/exhaustive-deps -- The storage is read again after each of its events.
    [isNeeded, open, storageEvent],
  );
}

/**
 * Only the server can tell which files a flow holds, as a path may have parameters and subflows may be nested. So a
 * flow that has a subflow is sent with every unsaved draft, and the server reads those that it comes to.
 */
export function useFlowRequest(flow: string, draft: Draft, nest: Nest | undefined) {
  const root = nest?.breadcrumbs[0]?.flow ?? flow;
  const rootText = useDrafts((drafts) => drafts.get(root)?.now.text);
  const hasSubflows = entries(get(draft.now.tree, "steps")).some(({ value }) => typeOf(value) === "subflow");
  const others = useUnsavedDrafts(hasSubflows || root !== flow).filter(([name]) => name !== flow && name !== root);
  /** Changes whenever the text of another flow in the request does. */
  const otherTexts = JSON.stringify([
    root === flow ? null : rootText,
    Object.fromEntries(others.map(([name, { now }]) => [name, now.text])),
  ]);
  const { text } = draft.now;
  const flowRequest = useMemo((): FlowRequest => {
    const [outer, subflows] = JSON.parse(otherTexts) as [string | null, Record<string, string>];
    return root === flow
      ? { flow, text, subflows }
      : { flow: root, text: outer, subflows: { ...subflows, [flow]: text } };
  }, [flow, root, text, otherTexts]);
  return { flowRequest, otherTexts };
}
