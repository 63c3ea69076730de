/** Which flow or subflow a run's tab shows, and what is selected in it. */

import { queryOptions, useQuery } from "@tanstack/react-query";
import { useReactFlow } from "@xyflow/react";
import { useState } from "react";
import { api, body } from "../api/client";
import type { RunReport, Schemas } from "../api/types";
import { stepId, targetOf, useDrawing } from "../canvas/drawing";
import { bringIntoView } from "../canvas/viewport";
import { isMapping, type Mapping } from "../model/tree";
import { outerStep } from "./usage";

const NO_FLOW: Mapping = { entries: [] };
const READABLE_ZOOM = 0.5;

/** A run's flow as it was, or the flow of its `subflow` step of that name. */
export function flowOfRunQuery({ run_id, status, gates }: RunReport, subflow?: string) {
  return queryOptions({
    queryKey: ["flow of run", run_id, subflow],
    queryFn: () => body(api.GET("/api/runs/{run_id}/flow", { params: { path: { run_id }, query: { subflow } } })),
    // A run has its flow's text only once its process has begun.
    enabled: status !== "RUNNING" || Object.keys(gates).length > 0,
    staleTime: Infinity,
  });
}

export function treeOf(flow: Schemas["FlowOfRun"] | undefined): Mapping {
  return isMapping(flow?.tree) ? flow.tree : NO_FLOW;
}

export type RunView = ReturnType<typeof useRunView>;

export function useRunView(run: RunReport) {
  // The `subflow` steps that have been stepped into, from the outside in.
  const [path, setPath] = useState<string[]>([]);
  const [selected, setSelected] = useState<ReadonlySet<string>>(new Set());
  // The step picked in the table. It may be inside a subflow, and so not on the canvas itself.
  const [picked, setPicked] = useState<string>();
  const flow = useQuery(flowOfRunQuery(run, path.join("/") || undefined));
  const drawing = useDrawing(treeOf(flow.data));
  const canvas = useReactFlow();
  const prefix = path.map((step) => `${step}/`).join("");
  const [only, ...others] = [...selected].map(targetOf);
  const select = (change: (old: ReadonlySet<string>) => ReadonlySet<string>) => {
    setSelected(change);
    setPicked(undefined);
  };
  return {
    path,
    prefix,
    flow,
    drawing,
    selected,
    select,
    /** By the name that the run knows it by. */
    selectedStep: picked ?? (only?.kind === "step" && !others.length ? prefix + only.name : undefined),
    open: (steps: string[]) => {
      setPath(steps);
      select(() => new Set());
    },
    pick: (name: string) => {
      const isHere = name.startsWith(prefix);
      const step = outerStep(isHere ? name.slice(prefix.length) : name);
      const at = drawing.places.get(step);
      if (!isHere) setPath([]);
      else if (at) bringIntoView(canvas, at, Math.max(READABLE_ZOOM, canvas.getZoom()));
      setSelected(new Set([stepId(step)]));
      setPicked(name);
    },
  };
}
