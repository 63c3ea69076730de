/** The counts and the fault that a run adds to the canvas of its flow, or of one of its subflows. */

import type { RunDetails } from "../api/types";
import type { Count, Drawing, Overlay } from "../canvas/drawing";
import { type Gate, gateName } from "../model/hops";
import { counted, number } from "../ui/wording";

/** `prefix` is what the run has before the names of the drawn steps, such as `outer/`. `shown` is a gate of the run. */
export function overlayOf(run: RunDetails, drawing: Drawing, prefix: string, shown: string | undefined): Overlay {
  const nameOf = (gate: Gate) => prefix + gateName(gate);
  const countAt = (gate: Gate): Count | undefined => {
    const rows = run.gates[nameOf(gate)];
    if (rows === undefined) return undefined;
    const tone = rows && gate.gate === "error" ? "bad" : undefined;
    return { text: number(rows), meaning: counted(rows, "row"), tone };
  };
  const connected = new Set(drawing.hops.map((hop) => nameOf(hop.source)));
  const loose = Map.groupBy(
    Object.keys(run.gates).filter((name) => run.gates[name] && !connected.has(name)),
    (name) => name.split(".")[0],
  );
  const hasFailed = (step: string) => `${run.failed_step ?? ""}/`.startsWith(`${prefix}${step}/`);
  return {
    ofHop: (hop) => countAt(hop.source),
    isShown: (hop) => nameOf(hop.source) === shown,
    isMoving: run.status === "RUNNING" && drawing.hops.length < 50,
    ofStep: (step) => ({
      notes: hasFailed(step) ? [{ tone: "bad", text: run.error_message ?? "" }] : undefined,
      counts: loose.get(prefix + step)?.flatMap((name) => {
        const gate = name.split(".")[1] ?? "";
        const count = countAt({ step, gate });
        return count ? [{ ...count, gate }] : [];
      }),
    }),
  };
}
