import { PasswordInput, Table, Text } from "@mantine/core";
import { queryOptions } from "@tanstack/react-query";
import { useState } from "react";
import { useMay } from "../access/rights";
import { api, body } from "../api/client";
import { refresh } from "../api/queries";
import type { RunReport, Schemas } from "../api/types";
import { unsavedFlows } from "../drafts/store";
import { openTab } from "../shell/tabs";
import { Failure } from "../ui/Failure";
import { DialogForm } from "../ui/Form";
import { openModal } from "../ui/modals";
import { type Capture, CaptureInput, MoreOptions } from "./MoreOptions";

export type RunCall = Schemas["RunCall"];

interface Options {
  resume?: boolean;
  /** In place of what that run kept. */
  capture?: Capture;
}

/** What a run was called with, and whether it can be resumed. It fails for a run that has no such record. */
export function callQuery({ run_id, status, gates }: RunReport) {
  return queryOptions({
    queryKey: ["call", run_id, status],
    queryFn: () => body(api.GET("/api/runs/{run_id}/call", { params: { path: { run_id } } })),
    enabled: status !== "RUNNING" || Object.keys(gates).length > 0,
    refetchInterval: ({ state }) => status !== "RUNNING" && Boolean(state.data?.is_alive) && 2000,
    gcTime: 0,
  });
}

export function valueInWords({ value, is_stored }: Schemas["Argument"]): string {
  if (!is_stored) return "***";
  return value === null ? "nil" : typeof value === "string" ? value : JSON.stringify(value);
}

function Arguments({ call }: { call: RunCall }) {
  const may = useMay();
  const stored = [...call.parameters, ...call.overrides].filter((each) => each.is_stored);
  const rows = [
    ...(call.parameter_sets.length ? [{ name: "Parameter sets", text: call.parameter_sets.join(", ") }] : []),
    ...stored.map((each) => ({ name: each.name, text: may.readData ? valueInWords(each) : undefined })),
  ];
  if (!rows.length) return null;
  return (
    <Table variant="vertical" layout="fixed" withTableBorder aria-label="Arguments">
      <Table.Tbody>
        {rows.map(({ name, text }, at) => (
          <Table.Tr key={at}>
            <Table.Th w="36%" scope="row" className="rerun-name">
              {name}
            </Table.Th>
            <Table.Td>
              <Text size="xs" lineClamp={3} className="message" c={text === undefined ? "dimmed" : undefined}>
                {text ?? "The same value, which you may not see"}
              </Text>
            </Table.Td>
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}

function inWords(run: RunReport, { resumption, is_on_cluster }: RunCall, resume: boolean): string {
  const [name, phase] = [`run ${String(run.run_id)}`, resumption?.after_phase ?? null];
  const where = phase === null ? "from where it stopped" : `after phase ${String(phase)}`;
  return [
    resume
      ? `This continues ${name} ${where}. The work that it committed is not repeated.`
      : `This runs the flow from the start, as it is saved now, with the parameters of ${name}.`,
    !resume && resumption?.must_finish && `It first finishes ${name}, which has rows on their way.`,
    !resume && resumption && !resumption.must_finish && "The work that it committed is done again.",
    is_on_cluster && "It runs on the same cluster.",
    run.parent_id && `Run ${String(run.parent_id)}, which started it, does not continue, and does not learn of this.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function RerunForm({ run, call, resume = false, ...options }: Options & { run: RunReport; call: RunCall }) {
  const [capture, setCapture] = useState(options.capture ?? call.capture);
  const [given, setGiven] = useState(new Map<string, string>());
  const unsaved = call.parameters.filter((each) => !each.is_stored);
  const start = async () => {
    const request = { resume, capture, parameters: Object.fromEntries(given) };
    const path = { run_id: run.run_id };
    const { run_id } = await body(api.POST("/api/runs/{run_id}/rerun", { params: { path }, body: request }));
    void refresh("runs");
    openTab("run", run_id);
  };
  return (
    <DialogForm
      verb={resume ? "Resume" : "Rerun"}
      act={start}
      isReady={!call.obstacle && unsaved.every(({ name }) => given.get(name))}
      isFirst={!unsaved.length}
    >
      <Failure error={call.obstacle} />
      <Failure color="yellow" error={resume ? call.resumption?.risk : undefined} />
      {unsavedFlows().includes(run.flow) && (
        <Failure color="yellow" error={`The unsaved changes to ${run.flow} are not used.`} />
      )}
      <Text size="xs">{inWords(run, call, resume)}</Text>
      <Arguments call={call} />
      {unsaved.map(({ name }, at) => (
        <PasswordInput
          key={name}
          label={name}
          description="It held a secret, which was not stored. Enter it again."
          autoComplete="off"
          data-autofocus={at === 0 || undefined}
          value={given.get(name) ?? ""}
          onChange={(event) => setGiven(new Map(given).set(name, event.target.value))}
        />
      ))}
      <MoreOptions isSet={options.capture !== undefined}>
        <CaptureInput value={capture} onChange={setCapture} />
      </MoreOptions>
    </DialogForm>
  );
}

export function askToRerun(run: RunReport, call: RunCall, options: Options = {}): void {
  openModal({
    title: `${options.resume ? "Resume" : "Rerun"} run ${String(run.run_id)} of ${run.flow}`,
    size: 480,
    children: <RerunForm run={run} call={call} {...options} />,
  });
}
