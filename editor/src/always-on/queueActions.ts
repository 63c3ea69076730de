/** What can be done to the rows of a queue, each with a message that says what really happened. */

import { api, body } from "../api/client";
import { refresh } from "../api/queries";
import type { Queue, Schemas } from "../api/types";
import type { Format } from "../rows/formats";
import { confirm, tell } from "../ui/dialogs";
import { download } from "../ui/files";
import { pick } from "../ui/Picker";
import { counted } from "../ui/wording";

/** The rows that an action is for. */
export interface Chosen {
  flow: string;
  /** The queue as the user saw it. */
  queue: Queue;
  /** The ids of the selected rows. Undefined for all rows. */
  ids: string[] | undefined;
  /** Called once the rows have left the queue. */
  onDone: () => void;
}

export function isHop(queue: string): boolean {
  return queue.includes(" -> ");
}

/** Why rows cannot be retried, and what to do with them instead. */
export function adviceOn(canCorrect: boolean, mayCorrect: boolean): string {
  if (canCorrect)
    return mayCorrect
      ? "A record that its reader rejected has to be corrected."
      : "A record that its reader rejected has to be corrected, which needs the role dev.";
  return "Their step has passed on the rest of their input, so do not send that input again. Send in only these rows, corrected, and then drop them here.";
}

export function refreshQueues(flow: string): Promise<unknown> {
  return Promise.all([refresh("always-on", flow), refresh("problems")]);
}

async function change({ flow, queue, ids, onDone }: Chosen, command: Omit<Schemas["QueueCommand"], "queue">) {
  // Rows that came after the user looked are left alone.
  const rows = ids ? { rows: ids } : { up_to: queue.newest, most: command.verb === "retry" ? null : queue.rows };
  try {
    const request = { params: { path: { flow } }, body: { ...command, ...rows, queue: queue.queue } };
    const changed = await body(api.POST("/api/queues/{flow}", request));
    onDone();
    return changed;
  } finally {
    await refreshQueues(flow);
  }
}

function report(rows: number, done: string): void {
  tell(rows ? `${counted(rows, "row")} ${done}.` : "Those rows had already left the queue.");
}

/** `isRunning` says whether the step that failed is running, and so takes the rows now. */
export async function retry(chosen: Chosen, isRunning: boolean, advice: string): Promise<void> {
  const { rows, left } = await change(chosen, { verb: "retry" });
  if (rows || !left)
    report(rows, isRunning ? "sent through the step again" : "queued, to be retried when the step runs");
  if (left) tell(advice, `${counted(left, "row")} cannot be retried`);
}

export function drop(chosen: Chosen): void {
  const { queue, ids } = chosen;
  const act = async () => report((await change(chosen, { verb: "empty" })).rows, "dropped");
  if (ids) {
    const related = isHop(queue.queue) ? "" : " Error rows that came from one input row go together.";
    const text = `The selected ${ids.length > 1 ? "rows" : "row"} at ${queue.queue} will be dropped for good.${related}`;
    confirm(`Drop ${counted(ids.length, "row")}?`, text, "Drop", act);
  } else {
    const text = `${counted(queue.rows, "row")} at ${queue.queue} will be dropped for good. Rows that arrive meanwhile are kept.`;
    confirm("Empty the queue?", text, "Empty it", act);
  }
}

export function move(chosen: Chosen, hops: string[]): void {
  pick(
    `Move ${counted(chosen.queue.rows, "row")} to`,
    "Search the hops",
    hops.map((name) => ({ name, detail: "" })),
    async (target) => report((await change(chosen, { verb: "move", target })).rows, "moved"),
  );
}

export async function save({ flow, queue: { queue }, ids }: Chosen, format: Format) {
  const request = { params: { path: { flow } }, body: { queue, rows: ids, format } };
  const file = await body(api.POST("/api/queue-files/{flow}", { ...request, parseAs: "blob" }));
  download(`${queue.replace(" -> ", "-to-").replaceAll("/", "-")}.${format}`, file);
}
