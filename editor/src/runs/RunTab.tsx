import { useQuery, useSuspenseQuery } from "@tanstack/react-query";
import { useCallback, useState } from "react";
import { useMay } from "../access/rights";
import { api, body } from "../api/client";
import type { RunDetails } from "../api/types";
import { FlowText } from "../code/FlowText";
import { Outputs, useOutputs } from "../data/Outputs";
import { typeOf } from "../model/gates";
import { gateName, hopsOf } from "../model/hops";
import { entries, get, type Mapping } from "../model/tree";
import { Dock } from "../ui/Dock";
import { Failure } from "../ui/Failure";
import { Split } from "../ui/Split";
import { CapturedRows } from "./CapturedRows";
import { History, useRuns } from "./History";
import { Log, useWarnings } from "./Log";
import { askToRerun, callQuery } from "./RerunDialog";
import { RunBar } from "./RunBar";
import { RunCanvas } from "./RunCanvas";
import { parametersOf, RunParameters } from "./RunParameters";
import { StepTable } from "./StepUsage";
import { flowOfRunQuery, treeOf, useRunView } from "./useRunView";
import "./runs.css";

/** The gate with the row on which a run failed. For a `fail` step, that is the gate which gave it a row. */
function gateOfBadRow({ failed_gate, failed_step, gates }: RunDetails, tree: Mapping): string | undefined {
  if (failed_step === null || typeOf(get(tree, "steps", failed_step)) !== "fail") return failed_gate ?? undefined;
  const feeding = hopsOf(tree).filter(({ target }) => target.step === failed_step);
  return feeding.map(({ source }) => gateName(source)).find((gate) => gates[gate]);
}

export function RunTab({ id }: { id: number }) {
  const may = useMay();
  const params = { path: { run_id: id } };
  const run = useSuspenseQuery({
    queryKey: ["run", id],
    queryFn: () => body(api.GET("/api/runs/{run_id}", { params })),
    refetchInterval: ({ state }) => state.data?.status === "RUNNING" && 300,
  }).data;
  const isRunning = run.status === "RUNNING";
  const then = useQuery(flowOfRunQuery(run));
  const tree = treeOf(then.data);
  const view = useRunView(run);
  const call = useQuery(callQuery(run)).data;
  const hasProfileStep = entries(get(tree, "steps")).some(({ value }) => typeOf(value) === "profile");
  const profile = useQuery({
    queryKey: ["profile", id],
    queryFn: () => api.GET("/api/runs/{run_id}/profile", { params }).then(() => true),
    enabled: may.readData && !isRunning && hasProfileStep,
    staleTime: Infinity,
  });
  const jobs = useRuns({ parent_id: id });
  const jobCount = jobs.data?.pages.flat().length;
  const outputs = useOutputs(run).total;
  const warnings = useWarnings(run);
  const [chosenPart, setDock] = useState<string>();
  const hasResults = run.status === "FINISHED_OK" && outputs > 0;
  const dock = chosenPart ?? (hasResults ? "Outputs" : may.readData && !then.error ? "Rows" : "Log");
  const [chosenGate, setGate] = useState<string>();
  const gate = chosenGate ?? gateOfBadRow(run, tree);
  const showRows = useCallback(
    (own: string | undefined) => {
      setGate(own);
      setDock("Rows");
    },
    [setGate, setDock],
  );
  const mayRerun = may.operate && call?.obstacle === null;
  const keepAll = mayRerun ? () => askToRerun(run, call, { capture: "all" }) : undefined;
  const parameters = parametersOf(run, call);
  const panel = (
    <Dock
      shown={dock}
      onShow={setDock}
      parts={[
        may.readData &&
          !then.error && {
            name: "Rows",
            content: <CapturedRows run={run} gate={gate} onGate={(own) => showRows(gateName(own))} keepAll={keepAll} />,
          },
        outputs > 0 && { name: "Outputs", count: outputs, content: <Outputs run={run} /> },
        { name: "Log", warning: warnings, content: <Log run={run} /> },
        Object.keys(run.steps).length > 0 && {
          name: "Steps",
          content: <StepTable run={run} selected={view.selectedStep} onPick={view.pick} />,
        },
        Boolean(jobCount) && {
          name: "Jobs",
          count: jobs.hasNextPage ? undefined : jobCount,
          content: <History parent_id={id} />,
        },
        parameters.length > 0 && { name: "Parameters", content: <RunParameters rows={parameters} /> },
        view.flow.data && { name: "YAML", content: <FlowText key={view.prefix} text={view.flow.data.text} /> },
      ]}
    />
  );
  return (
    <>
      <RunBar run={run} call={call} hasProfile={profile.isSuccess} />
      <Failure
        error={run.error_message}
        color={run.status === "ABORTED" ? "gray" : "red"}
        radius={0}
        flex="none"
        mah="22%"
        style={{ overflow: "auto" }}
        tabIndex={0}
      />
      <div className="fill">
        <Split label="The height of the panel" isVertical size={then.error ? 70 : 44} aside={panel}>
          <RunCanvas
            run={run}
            view={view}
            shown={may.readData && dock === "Rows" ? gate : undefined}
            onRows={showRows}
          />
        </Split>
      </div>
    </>
  );
}
