/** What a right-click offers. */

import {
  IconCursorText,
  IconDownload,
  IconEye,
  IconPlus,
  IconSettings,
  IconTrash,
  IconZoomIn,
} from "@tabler/icons-react";
import type { MouseEvent as ReactMouseEvent } from "react";
import { stepControls } from "../always-on/controls";
import type { AlwaysOnState } from "../always-on/state";
import { labelId, stepId, type Target } from "../canvas/drawing";
import { downloadFlow } from "../files/actions";
import { typeOf } from "../model/gates";
import { type Hop, hopName, isName, mapHops } from "../model/hops";
import { flowsNamed } from "../model/steps";
import { get } from "../model/tree";
import { ask } from "../ui/dialogs";
import { openMenu, type Section } from "../ui/menu";
import type { Commands, Configure } from "./commands";
import { openFlow } from "./nesting";
import { copied } from "./selectionActions";
import type { Session } from "./session";
import { askLabel } from "./stepActions";

type AnyMouseEvent = ReactMouseEvent | MouseEvent;

export interface Surroundings {
  session: Session;
  commands: Commands;
  alwaysOn: AlwaysOnState;
  configure: Configure;
  look: (target: Target) => void;
}

/** The flow that a step stands for or runs, if its settings plainly name one. */
function innerFlow({ flow, drawing, types }: Session, step: string) {
  const value = get(drawing.tree, "steps", step);
  const [file] = flowsNamed(flow, value, types.get(typeOf(value)));
  return file ? { file, isSubflow: typeOf(value) === "subflow" } : undefined;
}

function stepInto({ flow, nest }: Session, step: string, file: string): void {
  openFlow(file, { breadcrumbs: [...(nest?.breadcrumbs ?? []), { flow, step }] });
}

export function open({ session, configure }: Surroundings, target: Target): void {
  if (target.kind === "step") {
    const inner = innerFlow(session, target.name);
    return inner?.isSubflow ? stepInto(session, target.name, inner.file) : configure(target.name);
  }
  const label = target.kind === "label" && session.isEditable && session.drawing.labels[target.index];
  if (label) askLabel(session, label, target.index);
}

function gateChoices(session: Session, hop: Hop, end: "source" | "target"): Section {
  const { step, gate: current } = hop[end];
  const gates = session.drawing.gates.get(step)?.[end === "source" ? "outputs" : "inputs"] ?? [];
  const choose = (gate: string) =>
    session.change((tree) =>
      mapHops(tree, (each) => (hopName(each) === hopName(hop) ? { ...hop, [end]: { step, gate } } : each)),
    );
  const isOpen =
    end === "target" && session.types.get(typeOf(get(session.drawing.tree, "steps", step)))?.has_open_inputs;
  const fault = (name: string) =>
    isName(name) ? undefined : "A gate's name is made of letters, digits, _, - and spaces.";
  if (!session.isEditable || (gates.length < 2 && !isOpen)) return [];
  return [
    end === "source" ? `Leaves ${step} by` : `Enters ${step} by`,
    ...gates.map((gate) => ({ label: gate, isChosen: gate === current, run: () => choose(gate) })),
    isOpen && {
      label: "A new gate…",
      icon: IconPlus,
      run: () => ask({ title: `A new gate of ${step}`, label: "Name", verb: "Connect", fault, act: choose }),
    },
  ];
}

function openHopMenu({ session, look }: Surroundings, event: AnyMouseEvent, hop: Hop): void {
  const remove = () =>
    session.change((tree) => mapHops(tree, (each) => (hopName(each) === hopName(hop) ? undefined : each)));
  openMenu(event, gateChoices(session, hop, "source"), gateChoices(session, hop, "target"), [
    session.may.readData && { label: "Show its rows", icon: IconEye, run: () => look({ kind: "hop", hop }) },
    session.isEditable && { label: "Delete the hop", icon: IconTrash, isDanger: true, run: remove },
  ]);
}

/** As if it alone were selected, unless it is among those that are. */
function focusedOn(session: Session, target: Target): Session {
  const id = target.kind === "step" ? stepId(target.name) : target.kind === "label" ? labelId(target.index) : undefined;
  if (!id || session.selected.has(id)) return session;
  const [selectedSteps, selectedLabels] = [
    target.kind === "step" ? [target.name] : [],
    target.kind === "label" ? [target.index] : [],
  ];
  return { ...session, selected: new Set([id]), selectedSteps, selectedLabels };
}

function ofOneStep({ session, configure, look }: Surroundings, step: string): Section {
  const inner = innerFlow(session, step);
  const [gate] = session.drawing.gates.get(step)?.outputs ?? [];
  return [
    inner?.isSubflow && {
      label: "Step into it",
      icon: IconZoomIn,
      keys: "Enter",
      run: () => stepInto(session, step, inner.file),
    },
    {
      label: session.isEditable ? "Configure…" : "Show its settings",
      icon: IconSettings,
      keys: inner?.isSubflow ? undefined : "Enter",
      run: () => configure(step),
    },
    inner && !inner.isSubflow && { label: "Open the job", icon: IconZoomIn, run: () => openFlow(inner.file) },
    gate !== undefined &&
      session.may.edit &&
      session.may.readData && {
        label: "Preview its rows",
        icon: IconEye,
        run: () => look({ kind: "gate", gate: { step, gate } }),
      },
    inner?.isSubflow &&
      session.may.edit && { label: "Download as JSON", icon: IconDownload, run: () => downloadFlow(inner.file) },
  ];
}

export function openMenuOf(around: Surroundings, event: AnyMouseEvent, target: Target): void {
  const { commands, alwaysOn, configure } = around;
  const { run, arrange, find, selectAll, settings } = commands.ofFlow;
  if (target.kind === "hop") return openHopMenu(around, event, target.hop);
  if (target.kind === "canvas") {
    const { add, reader, label, upload, paste } = commands.atPoint(
      commands.pointOf({ x: event.clientX, y: event.clientY }),
    );
    return openMenu(
      event,
      [add, reader, label, upload, copied() && paste],
      [run],
      [arrange, find, selectAll, settings],
    );
  }
  const session = focusedOn(around.session, target);
  const { rename, connect, collapse, cut, copy, duplicate, remove } = commands.ofSelection(session);
  const [step] = session.selectedSteps.length === 1 ? session.selectedSteps : [];
  const change = target.kind === "label" &&
    session.isEditable && {
      label: "Change the text…",
      icon: IconCursorText,
      keys: "Enter",
      run: () => open(around, target),
    };
  session.setSelected(session.selected);
  openMenu(
    event,
    [...(step === undefined ? [change] : ofOneStep(around, step)), rename, connect, run],
    stepControls(session, alwaysOn, configure),
    [collapse, cut, copy, duplicate, remove],
  );
}
