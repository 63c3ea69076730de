import { Anchor, Button, Text } from "@mantine/core";
import { IconChartHistogram, IconPencil, IconPlayerPlay, IconPlayerTrackNext, IconRepeat } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useMay } from "../access/rights";
import { api, queries } from "../api/client";
import { flowQuery, flowsQuery, refresh } from "../api/queries";
import type { RunDetails } from "../api/types";
import { openFlow } from "../editing/nesting";
import { entries } from "../model/tree";
import { linkTo } from "../shell/tabs";
import { ActButton } from "../ui/ActButton";
import { counted, duration, moment } from "../ui/wording";
import { placeInWords, rowInWords } from "./origin";
import { showProfile } from "./ProfileReport";
import { askToRerun, type RunCall } from "./RerunDialog";
import { askToRun } from "./RunDialog";
import { Status } from "./Status";
import { StopButton } from "./StopButton";

interface Props {
  run: RunDetails;
  call: RunCall | undefined;
  hasProfile: boolean;
}

export function RunBar({ run, call, hasProfile }: Props) {
  const may = useMay();
  const exists = useQuery(flowsQuery).data?.some(({ flow }) => flow === run.flow);
  const stop = async () => {
    await api.POST("/api/runs/{run_id}/stop", { params: { path: { run_id: run.run_id } } });
    await refresh("run", run.run_id);
  };
  const runAnew = async () => {
    const { tree } = await queries.fetchQuery(flowQuery(run.flow));
    askToRun(run.flow, { entries: entries(tree) });
  };
  const mayStart = may.operate && run.status !== "RUNNING" && exists;
  const facts = [
    run.origin && (rowInWords(run.origin) || placeInWords(run.origin)),
    moment(run.start_time),
    run.duration_ms !== null && duration(run.duration_ms),
    run.workers && counted(run.workers, "worker"),
    run.started_by,
  ].filter(Boolean);
  return (
    <div className="bar run-bar" role="toolbar" aria-label="Run">
      <Text component="h2" size="sm" fw={600} truncate maw="max(30%, 240px)" flex="none">
        Run {run.run_id} of {run.flow}
      </Text>
      <span role="status" style={{ display: "flex" }}>
        <Status status={run.status} />
      </span>
      {run.parent_id && (
        <Anchor href={linkTo("run", run.parent_id)} size="xs">
          A job of run {run.parent_id}
        </Anchor>
      )}
      <Text size="xs" c="dimmed" className="fill" truncate title={facts.join("\n")}>
        {facts.join(" · ")}
      </Text>
      {hasProfile && (
        <Button variant="light" leftSection={<IconChartHistogram size={15} />} onClick={() => showProfile(run.run_id)}>
          Profile report
        </Button>
      )}
      {exists && (
        <Button variant="default" leftSection={<IconPencil size={15} />} onClick={() => openFlow(run.flow)}>
          Open the flow
        </Button>
      )}
      {may.operate && run.status === "RUNNING" && <StopButton stop={stop} />}
      {mayStart && (
        <ActButton variant="default" leftSection={<IconPlayerPlay size={15} />} act={runAnew}>
          New run…
        </ActButton>
      )}
      {mayStart && call && (
        <Button variant="default" leftSection={<IconRepeat size={15} />} onClick={() => askToRerun(run, call)}>
          Rerun…
        </Button>
      )}
      {mayStart && call?.resumption && (
        <Button leftSection={<IconPlayerTrackNext size={15} />} onClick={() => askToRerun(run, call, { resume: true })}>
          Resume…
        </Button>
      )}
    </div>
  );
}
