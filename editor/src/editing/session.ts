/** One flow as it is being edited: its draft, its drawing, its faults, and what is selected. */

import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useEffect, useMemo, useState } from "react";
import { useMay } from "../access/rights";
import { api, body } from "../api/client";
import { flowsQuery, useStepTypes } from "../api/queries";
import type { CheckResponse } from "../api/types";
import { labelId, stepId, useDrawing } from "../canvas/drawing";
import { lookAtDisk } from "../drafts/disk";
import { type Draft, draw, isUnsaved, syncSoon, useDrafts } from "../drafts/store";
import type { Mapping } from "../model/tree";
import { type Breadcrumb, narrowed, nestOf, prefixOf } from "./nesting";
import { useFlowRequest } from "./useFlowRequest";

export type Session = ReturnType<typeof useSession>;

const UNCHECKED: CheckResponse = { findings: [], gates: {}, schemas: {} };

function useListing(flow: string, draft: Draft) {
  const { saved, conflict } = draft;
  const isClean = !isUnsaved(draft);
  const { data, isSuccess } = useQuery(flowsQuery);
  const listed = data?.find((each) => each.flow === flow);
  const version = listed?.version ?? null;
  const hasChanged = isSuccess && (version !== saved.version || conflict !== undefined);
  // If this fails, the server is away, and it is done again when that is back.
  useEffect(() => void (hasChanged && lookAtDisk(flow).catch(() => undefined)), [flow, version, hasChanged, isClean]);
  useEffect(() => void (isSuccess && syncSoon(flow)), [flow, isSuccess]);
  return listed;
}

/** The way into a subflow. The outer flows follow their files meanwhile, as they do in their own tabs. */
function useNest(flow: string, way: readonly Breadcrumb[]) {
  const drafts = useDrafts();
  const listed = useQuery(flowsQuery).data;
  const versionOf = (name: string) => listed?.find((each) => each.flow === name)?.version ?? null;
  const changed = way
    .filter((outer) => listed && versionOf(outer.flow) !== drafts.get(outer.flow)?.saved.version)
    .map((outer) => outer.flow)
    .join("\n");
  useEffect(() => {
    for (const outer of changed ? changed.split("\n") : []) lookAtDisk(outer).catch(() => undefined);
  }, [changed]);
  return nestOf(flow, way, drafts);
}

export function useSession(flow: string, draft: Draft, way: readonly Breadcrumb[]) {
  const may = useMay();
  const nest = useNest(flow, way);
  const prefix = prefixOf(nest);
  const { flowRequest, otherTexts } = useFlowRequest(flow, draft, nest);
  const wanted = useMemo(() => ({ request: flowRequest, prefix }), [flowRequest, prefix]);
  const [asked] = useDebouncedValue(wanted, 150);
  const check = useQuery({
    queryKey: ["check", flow, asked],
    queryFn: async ({ signal }) =>
      narrowed(await body(api.POST("/api/drafts/check", { body: asked.request, signal })), flow, asked.prefix),
    enabled: may.edit,
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const checked = check.data ?? UNCHECKED;
  const drawing = useDrawing(draft.now.tree, checked.gates);
  const [selected, setSelected] = useState<ReadonlySet<string>>(new Set());
  const isSynced = !draft.now.stale && asked === wanted && !check.isPlaceholderData;
  const listed = useListing(flow, draft);
  return {
    flow,
    draft,
    may,
    nest,
    prefix,
    flowRequest,
    otherTexts,
    checked,
    checkError: check.error,
    /** Whether `checked` is about the flow as it is now. */
    isChecked: isSynced && check.isSuccess,
    drawing,
    types: useStepTypes(),
    listed,
    /** Whether the flow as it is drawn is to be started, and not run to an end. */
    isAlwaysOn: !nest && (checked.is_always_on ?? Boolean(listed?.is_always_on)),
    isEditable: may.edit && draft.now.stale !== "tree",
    selected,
    setSelected,
    selectedSteps: [...drawing.gates.keys()].filter((name) => selected.has(stepId(name))),
    selectedLabels: [...drawing.labels.keys()].filter((index) => selected.has(labelId(index))),
    change: (how: (tree: Mapping) => Mapping, group?: string) => draw(flow, how, group),
  };
}
