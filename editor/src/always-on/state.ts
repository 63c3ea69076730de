/** The state of an always-on flow, and how it shows on the canvas. */

import { useQuery } from "@tanstack/react-query";
import { api, body } from "../api/client";
import type { FlowEntry, Queue, Schemas } from "../api/types";
import type { Count, Drawing, Overlay } from "../canvas/drawing";
import { hopName } from "../model/hops";
import { counted, number, sentence } from "../ui/wording";

export type AlwaysOnState = Schemas["AlwaysOnState"] | undefined;

export function useAlwaysOnState(flow: string, listed: FlowEntry | undefined): AlwaysOnState {
  return useQuery({
    queryKey: ["always-on", flow],
    queryFn: () => body(api.GET("/api/always-on/{flow}", { params: { path: { flow } } })),
    enabled: listed !== undefined,
    // The request is not cheap, and most flows are never run as always-on flows.
    refetchInterval: ({ state }) =>
      state.data?.is_running ? 1000 : listed?.is_always_on || listed?.last_status === "RUNNING" ? 4000 : false,
  }).data;
}

export function hasQueues(alwaysOn: AlwaysOnState): boolean {
  return Boolean(alwaysOn && (alwaysOn.is_running || alwaysOn.queues.length));
}

/** The steps that fail and keep trying, each with its error. */
export function retryingSteps(alwaysOn: AlwaysOnState): (Schemas["Trouble"] & { step: string })[] {
  return Object.entries(alwaysOn?.steps ?? {}).flatMap(([step, { trouble }]) => (trouble ? { step, ...trouble } : []));
}

/** As the canvas knows it: a subflow's `input` and `output` steps are its gates. */
export function drawnName({ queue }: Queue): string {
  const end = (gate: string) => gate.replace(/^([^/.]+)\/([^/.]+)\.(?:in|out)$/, "$1.$2");
  return queue.split(" -> ").map(end).join(" -> ");
}

function ownerOf({ queue }: Queue): string {
  return queue.split(/[/.]| -> /)[0] ?? "";
}

/** The queues that have rows, and whose hop or step the drawing no longer has. */
export function strandedBy({ hops, gates }: Drawing, alwaysOn: AlwaysOnState): Queue[] {
  const names = new Set(hops.map(hopName));
  const isInside = ({ queue }: Queue) =>
    !queue.includes(" -> ") || new Set(queue.split(" -> ").map((end) => end.split("/")[0])).size === 1;
  return (
    alwaysOn?.queues.filter(
      (each) => each.rows && !(isInside(each) ? gates.has(ownerOf(each)) : names.has(drawnName(each))),
    ) ?? []
  );
}

function depthOf(rows: number, isStuck: boolean): Count {
  return {
    text: number(rows),
    meaning: `${counted(rows, "row")} waiting`,
    tone: isStuck ? "bad" : rows ? "warning" : undefined,
  };
}

export function alwaysOnOverlay(alwaysOn: AlwaysOnState, { hops }: Drawing): Overlay {
  const queues = new Map(alwaysOn?.queues.map((each) => [drawnName(each), each]));
  const drawn = new Set(hops.map(hopName));
  const undrawn = Map.groupBy(
    alwaysOn?.queues.filter((each) => each.rows && !drawn.has(drawnName(each))) ?? [],
    ownerOf,
  );
  const steps = Map.groupBy(Object.entries(alwaysOn?.steps ?? {}), ([name]) => name.split("/")[0]);
  return {
    ofHop: (hop) => {
      const queue = queues.get(hopName(hop));
      return queue && depthOf(queue.rows, queue.is_full || Boolean(queue.reason));
    },
    ofStep: (name) => {
      const states = steps.get(name)?.map(([, state]) => state) ?? [];
      const status = (["running", "disabled", "stopped"] as const).find((each) =>
        states.some((state) => state.status === each),
      );
      const troubles = states.flatMap(({ trouble }) => trouble ?? []);
      const warnings = hasQueues(alwaysOn) ? states.flatMap((state) => state.warnings).toReversed() : [];
      const counts = undrawn
        .get(name)
        ?.map(({ queue, rows }) => ({ ...depthOf(rows, true), gate: queue.slice(name.length + 1) || "held" }));
      return {
        status: troubles.length ? "retrying" : alwaysOn?.is_running || status === "disabled" ? status : undefined,
        notes: troubles.length
          ? troubles.map(({ reason }) => ({ tone: "bad", text: sentence(reason) }))
          : warnings.map(({ message }) => ({ tone: "warning", text: message })),
        counts,
      };
    },
  };
}
