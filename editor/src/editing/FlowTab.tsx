import { Button } from "@mantine/core";
import { useCallbackRef } from "@mantine/hooks";
import { IconPlus, IconRoute } from "@tabler/icons-react";
import { useSuspenseQuery } from "@tanstack/react-query";
import { useEffect, useMemo, useRef, useState } from "react";
import { hasQueues, alwaysOnOverlay, useAlwaysOnState } from "../always-on/state";
import type { Finding } from "../api/types";
import { Canvas } from "../canvas/Canvas";
import type { Overlay, Target } from "../canvas/drawing";
import type { Gestures } from "../canvas/gestures";
import { FlowText } from "../code/FlowText";
import { addReader, addUploadedReaders } from "../data/readers";
import { openDraft } from "../drafts/disk";
import { type Draft, draftOf, type, useDrafts } from "../drafts/store";
import { FlowDialog } from "../forms/FlowDialog";
import { StepDialog } from "../forms/StepDialog";
import { stepOf } from "../model/findings";
import { gateName, hopName } from "../model/hops";
import { type Problem, useShowingProblem } from "../overview/problems";
import { attempt } from "../ui/dialogs";
import { Empty } from "../ui/Empty";
import { Split } from "../ui/Split";
import { type Configure, useCommands } from "./commands";
import { open, openMenuOf, type Surroundings } from "./menus";
import { type Breadcrumb, breadcrumbsIn } from "./nesting";
import { Notices, Unwritable } from "./Notices";
import { useOpenCanvas } from "./openCanvas";
import { type Looked, Panel } from "./Panel";
import { inWords } from "./Problems";
import { useSession } from "./session";
import { connect, move } from "./stepActions";
import { Toolbar } from "./Toolbar";
import { useKeys } from "./useKeys";

const PAUSE_IN_TYPING = 1000;

function Editor({ flow, draft, way }: { flow: string; draft: Draft; way: Breadcrumb[] }) {
  const session = useSession(flow, draft, way);
  const { drawing, checked, may, isEditable } = session;
  const alwaysOn = useAlwaysOnState(flow, session.listed);
  const [dialog, setDialog] = useState<{ step?: string; setting?: string }>();
  const [dock, setDock] = useState<string>();
  const [looked, setLooked] = useState<Looked>({});
  const [text, setText] = useState<{ line: number } | boolean>(Boolean(draft.now.fault));
  const typing = useRef({ at: 0, group: "" });

  const configure: Configure = (step, setting) => setDialog({ step, setting });
  const look = useCallbackRef((target: Target) => {
    if (target.kind === "hop") setLooked({ gate: target.hop.source, queue: hopName(target.hop) });
    if (target.kind === "gate") setLooked({ gate: target.gate, queue: gateName(target.gate) });
    const isAboutQueues =
      hasQueues(alwaysOn) &&
      (target.kind === "hop" ||
        alwaysOn?.queues.some(({ queue }) => target.kind === "gate" && queue.startsWith(target.gate.step)));
    if (isAboutQueues) setDock("Queues");
    else if (may.edit && may.readData) setDock("Preview");
  });
  const commands = useCommands(session, alwaysOn, configure);
  const around: Surroundings = { session, commands, alwaysOn, configure, look };
  const showProblem = ({ queue, steps: [step] = [] }: Problem) => {
    if (queue) setLooked({ queue });
    else if (step) commands.reveal(step.replace(/\/.*/, ""));
    setDock(queue ? "Queues" : "Problems");
  };
  useShowingProblem(flow, showProblem);

  // Every step and hop is drawn again when these change.
  const gestures = useMemo((): Gestures => ({ look, namesEveryGate: may.edit }), [look, may.edit]);
  const shownQueue = dock === "Queues" || dock === "Preview" ? looked.queue : undefined;
  const overlay = useMemo((): Overlay => {
    const found = Map.groupBy(checked.findings, stepOf);
    const ofQueues = alwaysOnOverlay(alwaysOn, drawing);
    return {
      ofHop: ofQueues.ofHop,
      isShown: (hop) => hopName(hop) === shownQueue,
      ofStep: (name) => {
        const own = ofQueues.ofStep(name);
        const notes = (found.get(name) ?? []).map((each) => ({
          tone: each.severity === "error" ? ("bad" as const) : ("warning" as const),
          text: inWords(each).replaceAll("`", ""),
        }));
        return { ...own, notes: [...notes, ...(own.notes ?? [])] };
      },
    };
  }, [checked.findings, alwaysOn, drawing, shownQueue]);

  const [addStep, addFlow] = [useCallbackRef(commands.addType), useCallbackRef(commands.addFlow)];
  const addSource = useCallbackRef(commands.addSource);
  useEffect(() => {
    useOpenCanvas.setState({ canvas: isEditable ? { flow, addStep, addFlow, addSource } : undefined });
    return () => useOpenCanvas.setState({ canvas: undefined });
  }, [isEditable, flow, addStep, addFlow, addSource]);
  useKeys(() => {
    const { add, paste } = commands.atPoint();
    return [
      ...Object.values(commands.ofFlow),
      add,
      paste,
      ...Object.values(commands.ofSelection(session)),
      { label: "YAML", keys: "Y", run: () => setText(!text) },
    ];
  });

  const onType = (typed: string) => {
    const at = performance.now();
    typing.current = {
      at,
      group: at - typing.current.at < PAUSE_IN_TYPING ? typing.current.group : `typing ${String(at)}`,
    };
    type(flow, typed, typing.current.group);
  };
  const ownFindings = useMemo(() => checked.findings.filter(({ file }) => file === flow), [checked.findings, flow]);
  const onFinding = (finding: Finding) => {
    const step = stepOf(finding);
    if (step === undefined || !drawing.gates.has(step) || !isEditable)
      return setText(finding.file === flow && finding.line ? { line: finding.line } : true);
    commands.reveal(step);
    configure(step, finding.setting ?? undefined);
  };

  const panel = dock && (
    <Panel around={around} shown={dock} onShow={setDock} looked={looked} onLook={setLooked} onFinding={onFinding} />
  );
  const yaml = text && (
    <FlowText
      text={draft.now.text}
      findings={ownFindings}
      wanted={text === true ? undefined : text}
      onChange={may.edit && !(draft.now.stale === "text" && !draft.now.fault) ? onType : undefined}
    />
  );
  const { add } = commands.atPoint();
  return (
    <>
      <Toolbar
        around={around}
        isTextShown={Boolean(text)}
        onText={() => setText(!text)}
        onDock={(part) => setDock(dock === part ? undefined : part)}
      />
      <Notices session={session} alwaysOn={alwaysOn} />
      <div className="fill">
        <Split label="The height of the panel" isVertical size={40} aside={panel}>
          <Split label="The width of the text" size={42} aside={yaml}>
            <Canvas
              name={`flow ${flow}`}
              drawing={drawing}
              overlay={overlay}
              gestures={gestures}
              selected={session.selected}
              onSelect={session.setSelected}
              onOpen={(target) => open(around, target)}
              onMenu={(event, target) => openMenuOf(around, event, target)}
              editing={
                may.edit && !(draft.now.stale === "tree" && draft.now.fault)
                  ? {
                      onMove: (places) => move(session, places),
                      onConnect: (from, to) =>
                        "step" in to ? connect(session, from, to) : commands.pickStep(to, from),
                      onDrop: (kind, name, at) =>
                        attempt(() =>
                          kind === "file"
                            ? addReader(flow, name, at)
                            : (kind === "step" ? commands.addType : commands.addFlow)(name, at),
                        ),
                      onDropFiles: (files, at) => attempt(() => addUploadedReaders(flow, files, at)),
                    }
                  : undefined
              }
            >
              <Unwritable session={session} />
              {!drawing.gates.size && !drawing.labels.length && !draft.now.fault && (
                <Empty
                  icon={IconRoute}
                  title="This flow has no steps yet"
                  text={
                    add &&
                    "Right-click the canvas to add one, or drag one from the palette. Most flows start with a reader: drop a data file here to add one."
                  }
                >
                  {add && (
                    <Button leftSection={<IconPlus size={15} />} onClick={add.run}>
                      Add the first step
                    </Button>
                  )}
                </Empty>
              )}
            </Canvas>
          </Split>
        </Split>
      </div>
      {dialog?.step !== undefined && (
        <StepDialog
          key={dialog.step}
          session={session}
          step={dialog.step}
          setting={dialog.setting}
          onClose={() => setDialog(undefined)}
        />
      )}
      {dialog && dialog.step === undefined && (
        <FlowDialog session={session} setting={dialog.setting} onClose={() => setDialog(undefined)} />
      )}
    </>
  );
}

/** `query` is the part of the tab's address that says which flows the flow was reached through. */
export function FlowTab({ flow, query }: { flow: string; query?: string }) {
  const draft = useDrafts((drafts) => drafts.get(flow));
  const way = breadcrumbsIn(query);
  const outers = way.map((outer) => outer.flow);
  // Without its outer flow, a subflow is shown on its own.
  const openOuters = () => Promise.allSettled(outers.map(openDraft));
  useSuspenseQuery({
    queryKey: ["opening outer flows", outers],
    queryFn: openOuters,
    initialData: outers.every(draftOf) ? [] : undefined,
    staleTime: Infinity,
    gcTime: 0,
  });
  return draft ? <Editor flow={flow} draft={draft} way={way} /> : <Opening flow={flow} />;
}

function Opening({ flow }: { flow: string }) {
  return useSuspenseQuery({ queryKey: ["opening", flow], queryFn: () => openDraft(flow), gcTime: 0 }).data;
}
