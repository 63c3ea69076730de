import { hasQueues } from "../always-on/state";
import { Queues } from "../always-on/Queues";
import type { Finding } from "../api/types";
import { Preview } from "../forms/Preview";
import { type Gate, gateName } from "../model/hops";
import { useProblems } from "../overview/problems";
import { History } from "../runs/History";
import { CapturedRows } from "../runs/CapturedRows";
import { Dock } from "../ui/Dock";
import { Empty } from "../ui/Empty";
import type { Surroundings } from "./menus";
import { Problems } from "./Problems";

/** The rows that have been asked for. */
export interface Looked {
  gate?: Gate;
  queue?: string;
}

interface Props {
  around: Surroundings;
  shown: string;
  onShow: (part: string | undefined) => void;
  looked: Looked;
  onLook: (looked: Looked) => void;
  onFinding: (finding: Finding) => void;
}

/** What is below a flow that is being edited. */
export function Panel({ around: { session, alwaysOn }, shown, onShow, looked, onLook, onFinding }: Props) {
  const {
    flow,
    drawing,
    may,
    checked: { findings },
  } = session;
  const problems = useProblems(flow).data ?? [];
  const gate = looked.gate && drawing.gates.has(looked.gate.step) ? looked.gate : undefined;
  const onGate = (other: Gate) => onLook({ gate: other });
  const state = hasQueues(alwaysOn) ? alwaysOn : undefined;
  const run = may.readData ? (state?.run ?? undefined) : undefined;
  const preview = gate ? (
    <Preview key={gate.step} session={session} gate={gate} onGate={onGate} />
  ) : (
    <Empty title="Click a hop" text="Its first rows are shown here. Nothing is written or sent for that." />
  );
  return (
    <Dock
      shown={shown}
      onShow={onShow}
      onClose={() => onShow(undefined)}
      parts={[
        (may.edit || problems.length > 0 || shown === "Problems") && {
          name: "Problems",
          count: findings.length + problems.length,
          content: <Problems findings={findings} problems={problems} onOpen={onFinding} />,
        },
        may.edit && may.readData && { name: "Preview", content: preview },
        state && {
          name: "Queues",
          content: (
            <Queues flow={flow} alwaysOn={state} wanted={looked.queue} onQueue={(queue) => onLook({ gate, queue })} />
          ),
        },
        run && {
          name: "Passed rows",
          content: <CapturedRows run={run} gate={looked.gate && gateName(looked.gate)} onGate={onGate} />,
        },
        { name: "Runs", content: <History flow={flow} /> },
      ]}
    />
  );
}
