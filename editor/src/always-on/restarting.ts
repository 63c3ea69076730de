/** Running flows that have yet to take up an edit or a replaced secret. */

import { api, body } from "../api/client";
import type { Schemas } from "../api/types";
import { attempt, confirm, tell } from "../ui/dialogs";
import { counted } from "../ui/wording";
import { sendCommand } from "./commands";

type Change = Schemas["Dependency"];

const MOST_NAMED = 4;

const lists = new Intl.ListFormat("en-GB");

/** Such as "its file and the secret TOKEN". */
export function changesInWords(flow: string, changes: Change[]): string {
  const names = changes.map(({ kind, name }) =>
    kind === "flow" ? (name === flow ? "its file" : `the subflow ${name}`) : `the ${kind} ${name}`,
  );
  const more = names.length - MOST_NAMED;
  return lists.format(more > 1 ? [...names.slice(0, MOST_NAMED), `${String(more)} more`] : names);
}

export async function restart(flow: string): Promise<void> {
  try {
    await sendCommand(flow, { verb: "restart" });
  } catch (error) {
    throw new Error(`${flow} was not restarted: ${(error as Error).message}`, { cause: error });
  }
}

async function flowsWithOld({ kind, name }: Change) {
  const isIt = (each: Change) => each.kind === kind && each.name === name;
  return (await body(api.GET("/api/outdated-flows")))
    .filter(({ changes }) => changes.some(isIt))
    .map(({ flow, changes }) => ({ flow, others: changes.filter((each) => !isIt(each)) }));
}

/** Names the running flows that still use the old version of what has just been saved, and offers to restart them. */
export function offerRestarts(saved: Change): void {
  const restartAll = async () => {
    const failures: string[] = [];
    const flows = await flowsWithOld(saved);
    for (const { flow } of flows)
      await restart(flow).catch((error: unknown) => failures.push((error as Error).message));
    if (failures.length) throw new Error(failures.join("\n"));
    tell(`${counted(flows.length, "flow")} restarted.`);
  };
  attempt(async () => {
    const lines = (await flowsWithOld(saved)).map(({ flow, others }) =>
      others.length ? `• ${flow} (a restart also applies the changes to ${changesInWords(flow, others)})` : `• ${flow}`,
    );
    const text = `The ${saved.kind} is saved. A running flow keeps the old one until it is restarted:`;
    const title = `Restart the ${lines.length > 1 ? "flows that use" : "flow that uses"} ${saved.name}?`;
    if (lines.length) confirm(title, [text, ...lines].join("\n"), "Restart", restartAll, false);
  });
}
