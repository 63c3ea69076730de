import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { projectQuery } from "../api/queries";
import { draftOf, undo } from "../drafts/store";
import type { Session } from "../editing/session";
import { typeOf } from "../model/gates";
import { entries, get } from "../model/tree";

/** All that is changed in one dialog is one step to undo. */
export function useChanges({ flow, isEditable }: Session, onClose: () => void) {
  const [group] = useState(() => `dialog ${String(performance.now())}`);
  const cancel = () => {
    if (draftOf(flow)?.group === group) undo(flow);
    onClose();
  };
  return { group, cancel: isEditable ? cancel : undefined };
}

/** The project's, those of the flows that it is inside of, and its own. */
export function useServices({ drawing, nest }: Session): ReadonlyMap<string, string> {
  const project = useQuery(projectQuery).data?.tree;
  const trees = [project, ...(nest?.trail.map(({ flow }) => draftOf(flow)?.now.tree) ?? []), drawing.tree];
  return new Map(trees.flatMap((tree) => entries(get(tree, "services")).map(({ key, value }) => [key, typeOf(value)])));
}
