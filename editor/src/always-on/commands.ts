import { api, body, queries } from "../api/client";
import { refresh } from "../api/queries";
import type { Schemas } from "../api/types";

export async function sendCommand(flow: string, command: Schemas["FlowCommand"]): Promise<void> {
  const state = await body(api.POST("/api/always-on/{flow}", { params: { path: { flow } }, body: command }));
  await queries.cancelQueries({ queryKey: ["always-on", flow] });
  queries.setQueryData(["always-on", flow], state);
  await Promise.all([refresh("flows"), refresh("problems")]);
}
