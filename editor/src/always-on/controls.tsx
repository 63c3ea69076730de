import { Anchor, Badge, Text } from "@mantine/core";
import {
  IconBolt,
  IconCircleCheck,
  IconClock,
  IconForbid,
  IconPlayerPlay,
  IconPlayerStop,
  IconPlayerTrackNext,
  IconRefresh,
} from "@tabler/icons-react";
import { api, body } from "../api/client";
import type { Configure } from "../editing/commands";
import { saveFlow } from "../editing/saving";
import type { Session } from "../editing/session";
import { askToRun } from "../runs/RunDialog";
import { Status } from "../runs/Status";
import { StopButton } from "../runs/StopButton";
import { linkTo } from "../shell/tabs";
import { ActButton } from "../ui/ActButton";
import { confirm } from "../ui/dialogs";
import type { Section } from "../ui/menu";
import { sendCommand } from "./commands";
import { restart } from "./restarting";
import { type AlwaysOnState, alwaysOnOverlay, retryingSteps } from "./state";

type StartVerb = "start" | "once";

/** What starting a flow that is not running does to its rows and its schedule, where that could surprise. */
function noteOn({ listed }: Session, verb: StartVerb, steps: string[]): string | undefined {
  if (verb === "once" && steps.length)
    return listed?.is_always_on
      ? "No other step runs. The rows that come out wait in the queues until the flow is started."
      : "No other step runs. The rows that come out wait in the queues until you start the flow as always on or drop them. A run does not take them, and is refused if they name files that it would read.";
  if (verb === "start" && listed?.schedule)
    return "The flow stays on until you stop it, and its schedule starts no run meanwhile.";
}

/** A flow that is not running is saved, and its parameters are confirmed. */
async function begin(session: Session, alwaysOn: AlwaysOnState, verb: StartVerb, steps: string[] = []): Promise<void> {
  const { flow, drawing } = session;
  if (alwaysOn?.is_running) return sendCommand(flow, { verb, steps });
  askToRun(flow, drawing.tree, {
    verb: verb === "start" ? "Start" : "Run once",
    title: steps.length ? `${verb === "start" ? "Start" : "Run once:"} ${steps.join(", ")}` : undefined,
    note: noteOn(session, verb, steps),
    last: await body(api.GET("/api/last-start/{flow}", { params: { path: { flow } } })),
    first: (then) => saveFlow(session, alwaysOn, then),
    act: (callArguments) => sendCommand(flow, { verb, steps, ...callArguments }),
  });
}

/** It asks first if the flow is one that is run to its end, as a disabled step prevents such runs. */
function disable({ flow, listed }: Session, alwaysOn: AlwaysOnState, steps: string[]): unknown {
  const act = () => sendCommand(flow, { verb: "disable", steps });
  if (listed?.is_always_on || (alwaysOn?.is_running && !listed?.schedule)) return act();
  confirm(
    `Disable ${steps.join(", ")}?`,
    `While a step is disabled, the flow cannot be run${listed?.schedule ? ", and each scheduled run fails" : ""}. To run the flow without a step, turn off Enabled in that step's settings instead.`,
    "Disable",
    act,
  );
}

export function stepControls(session: Session, alwaysOn: AlwaysOnState, configure: Configure): Section {
  const { flow, drawing, may, nest, selectedSteps: steps } = session;
  const [step = ""] = steps;
  const { ofStep } = alwaysOnOverlay(alwaysOn, drawing);
  const statuses = steps.map((name) => ofStep(name).status ?? "stopped");
  const isSource = steps.length === 1 && !drawing.hops.some(({ target }) => target.step === step);
  if (!may.operate || !steps.length || nest) return [];
  return [
    "Always on",
    statuses.includes("stopped") && {
      label: "Start",
      icon: IconBolt,
      run: () => begin(session, alwaysOn, "start", steps),
    },
    (statuses.includes("running") || statuses.includes("retrying")) && {
      label: "Stop",
      icon: IconPlayerStop,
      run: () => sendCommand(flow, { verb: "stop", steps }),
    },
    !statuses.includes("disabled") && {
      label: "Run once",
      icon: IconPlayerTrackNext,
      run: () => begin(session, alwaysOn, "once", steps),
    },
    statuses.includes("disabled")
      ? { label: "Enable", icon: IconCircleCheck, run: () => sendCommand(flow, { verb: "enable", steps }) }
      : { label: "Disable", icon: IconForbid, run: () => disable(session, alwaysOn, steps) },
    isSource && session.isEditable && { label: "Schedule…", icon: IconClock, run: () => configure(step, "schedule") },
  ];
}

export function flowControls(session: Session, alwaysOn: AlwaysOnState, configure: Configure): Section {
  const { flow, listed } = session;
  return [
    !alwaysOn?.is_running && {
      label: "Start as an always-on flow…",
      icon: IconBolt,
      run: () => begin(session, alwaysOn, "start"),
    },
    alwaysOn?.is_running && { label: "Restart", icon: IconRefresh, run: () => restart(flow) },
    session.isAlwaysOn && {
      label: "Fire each source once",
      icon: IconPlayerTrackNext,
      run: () => begin(session, alwaysOn, "once"),
    },
    session.isEditable && { label: "Schedule its runs…", icon: IconClock, run: () => configure(undefined, "schedule") },
    listed?.is_disabled
      ? { label: "Enable the flow", icon: IconCircleCheck, run: () => sendCommand(flow, { verb: "enable" }) }
      : { label: "Disable the flow", icon: IconForbid, run: () => sendCommand(flow, { verb: "disable" }) },
  ];
}

/** Starts and stops the whole flow. */
export function Switch({ session, alwaysOn }: { session: Session; alwaysOn: AlwaysOnState }) {
  const names = alwaysOn?.parameter_sets ?? [];
  const sets = names.length > 0 && `Parameter set${names.length > 1 ? "s" : ""}: ${names.join(", ")}`;
  const retrying = retryingSteps(alwaysOn).map(({ step, reason }) => `${step}: ${reason}`);
  return (
    <>
      {sets && (
        <Text size="xs" c="dimmed" maw={220} truncate title={sets}>
          {sets}
        </Text>
      )}
      {alwaysOn?.run && (alwaysOn.is_running || alwaysOn.run.status === "ERROR") && (
        <Anchor href={linkTo("run", alwaysOn.run.run_id)} className="plain" underline="never">
          {retrying.length ? (
            <Badge color="red" fz={12} title={retrying.join("\n")}>
              Retrying
            </Badge>
          ) : (
            <Status status={alwaysOn.run.status} />
          )}
        </Anchor>
      )}
      {session.may.operate &&
        (alwaysOn?.is_running ? (
          <StopButton stop={() => sendCommand(session.flow, { verb: "stop" })} />
        ) : (
          <ActButton leftSection={<IconPlayerPlay size={15} />} act={() => begin(session, alwaysOn, "start")}>
            Start…
          </ActButton>
        ))}
    </>
  );
}
