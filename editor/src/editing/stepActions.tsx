/** Adding, connecting, renaming and moving steps. */

import type { AlwaysOnState } from "../always-on/state";
import { queries } from "../api/client";
import { flowQuery } from "../api/queries";
import type { StepHelp, StepTypes } from "../api/types";
import type { End } from "../canvas/Canvas";
import { stepId, targetOf } from "../canvas/drawing";
import { draftOf, draw } from "../drafts/store";
import { gatesOf, typeOf, usualInput, usualOutput } from "../model/gates";
import { hopName, hopsOf, isName, withHops } from "../model/hops";
import { COLUMN, freePlace, type Label, labelsOf, type Point, withLabel, withPlaces } from "../model/layout";
import { fromFlow, literally, stemOf } from "../model/paths";
import { isMainSetting, renameStep, stepNames, withStep } from "../model/steps";
import { asText, entries, get, type Mapping, mapping, unusedName } from "../model/tree";
import { ask, tell } from "../ui/dialogs";
import { type Choice, pick } from "../ui/Picker";
import { StepIcon } from "../ui/StepIcon";
import type { Session } from "./session";

/** These are offered before the others. */
const MOST_USED =
  "read_csv read_excel read_sql calculate filter select join group sort write_csv write_table log".split(" ");

function summaryOf({ summary }: StepHelp): string {
  return summary.replaceAll("`", "");
}

export function stepChoices(types: StepTypes, mayRunCode: boolean): (Choice & { help: StepHelp })[] {
  const isOffered = (help: StepHelp) =>
    mayRunCode || !help.settings.some((each) => each.runs_code && isMainSetting(help, each));
  return [...types.values()].filter(isOffered).map((help) => ({
    name: help.type,
    detail: summaryOf(help),
    keywords: help.keywords,
    words: help.group,
    help,
    icon: <StepIcon help={help} size={30} />,
  }));
}

export function pickType(session: Session, act: (type: string) => void): void {
  const rank = ({ name }: Choice) => (MOST_USED.includes(name) ? MOST_USED.indexOf(name) : MOST_USED.length);
  pick(
    "Add a step",
    "Search the steps",
    stepChoices(session.types, session.may.runCode).sort((a, b) => rank(a) - rank(b)),
    act,
  );
}

function connected(session: Session, tree: Mapping, from: End, to: End): Mapping {
  const [gates, hops] = [gatesOf(tree, session.types, session.checked.gates), hopsOf(tree)];
  const [source, target] = [gates.get(from.step), gates.get(to.step)];
  const output = source && (from.gate ?? usualOutput(from.step, source, hops));
  const input = target && output && (to.gate ?? usualInput(to.step, target, hops, output));
  if (!output || !input) {
    tell(output ? `${to.step} takes no rows.` : `${from.step} gives no rows.`);
    return tree;
  }
  const hop = { source: { step: from.step, gate: output }, target: { step: to.step, gate: input } };
  if (hops.some((each) => hopName(each) === hopName(hop))) tell("That hop is there already.");
  return withHops(tree, [hop]);
}

export function connect(session: Session, from: End, to: End): void {
  session.change((tree) => connected(session, tree, from, to));
}

function otherSteps({ drawing, types }: Session, isWanted: (name: string) => boolean): Choice[] {
  return entries(get(drawing.tree, "steps"))
    .filter(({ key }) => isWanted(key))
    .map(({ key, value }) => ({
      name: key,
      detail: typeOf(value),
      icon: <StepIcon help={types.get(typeOf(value))} size={30} />,
    }));
}

export function pickTarget(session: Session, step: string): void {
  const choices = otherSteps(
    session,
    (name) => name !== step && Boolean(session.drawing.gates.get(name)?.inputs.length),
  );
  pick(`Connect ${step} to`, "Search the steps", choices, (to) => connect(session, { step }, { step: to }));
}

export function findStep(session: Session, reveal: (name: string) => void): void {
  pick(
    "Find a step",
    "Search the steps",
    otherSteps(session, () => true),
    reveal,
  );
}

/** Where the next step goes if nobody points: after the selected one, or else at that point. */
export function nextPlace(
  { drawing, selectedSteps: [step, ...others] }: Session,
  middle: Point,
): { at: Point; from?: End } {
  const before = step && !others.length ? drawing.places.get(step) : undefined;
  if (!step || !before) return { at: freePlace(middle, drawing.places) };
  return { at: freePlace({ x: before.x + COLUMN, y: before.y }, drawing.places), from: { step } };
}

/** Gives its name. */
export function addStep(session: Session, wanted: string, step: Mapping, at: Point, from?: End): string {
  const name = unusedName(wanted, stepNames(draftOf(session.flow)?.now.tree ?? session.drawing.tree));
  const canFollow =
    from && session.types.get(typeOf(step))?.inputs.length && session.drawing.gates.get(from.step)?.outputs.length;
  session.change((tree) => {
    const added = withPlaces(withStep(tree, name, step), new Map(session.drawing.places).set(name, at));
    return canFollow ? connected(session, added, from, { step: name }) : added;
  });
  session.setSelected(new Set([stepId(name)]));
  return name;
}

/** The step that uses another flow in the way that its own steps call for. */
export async function stepForFlow(host: string, flow: string): Promise<{ name: string; step: Mapping }> {
  if (host === flow) throw new Error("a flow cannot run itself");
  const { tree } = await queries.fetchQuery(flowQuery(flow));
  const types = entries(get(tree, "steps")).map(({ value }) => typeOf(value));
  const path = asText(literally(fromFlow(host, flow)));
  const name =
    stemOf(flow)
      .match(/[\p{L}\p{N}_]+/gu)
      ?.join("_") ?? "job";
  if (types.includes("input") || types.includes("output"))
    return { name, step: mapping({ type: "subflow", flow: path }) };
  const isProfileJob =
    types.filter((type) => type === "profile").length === 1 &&
    types.filter((type) => type.startsWith("read_")).length === 1;
  return { name, step: mapping(isProfileJob ? { type: "run_profile", job: path } : { type: "run_flow", flow: path }) };
}

export function nameFault(name: string, taken: readonly string[]): string | undefined {
  if (!isName(name)) return "A name is made of letters, digits, _, - and spaces.";
  return taken.includes(name) ? "There is a step of that name already." : undefined;
}

export function askName(session: Session, step: string, then: (name: string) => void, group?: string): void {
  const { tree } = session.drawing;
  const isRunning = queries.getQueryData<AlwaysOnState>(["always-on", session.flow])?.is_running;
  ask({
    title: `Rename ${step}`,
    label: "Name",
    verb: "Rename",
    initial: step,
    note: () =>
      `Its hops follow. When you save, so do its progress, queues and tests, and the flows that name it.${
        isRunning ? " The flow must be stopped by then." : ""
      }`,
    fault: (name) =>
      nameFault(
        name,
        stepNames(tree).filter((each) => each !== step),
      ),
    act: (name) => {
      draw(session.flow, (now) => renameStep(now, step, name), group, { renames: new Map([[step, name]]) });
      session.setSelected(new Set([stepId(name)]));
      then(name);
    },
  });
}

export function askLabel(session: Session, label: Label, index?: number): void {
  ask({
    title: index === undefined ? "Add a label" : "Change the label",
    label: "Text",
    verb: index === undefined ? "Add" : "Change",
    initial: label.text,
    isLong: true,
    act: (text) => session.change((tree) => withLabel(tree, { ...label, text }, index)),
  });
}

/** The first move in a flow with no layout writes down where all its steps are. */
export function move(session: Session, moved: ReadonlyMap<string, Point>): void {
  session.change((tree) => {
    const places = new Map(session.drawing.places);
    for (const [id, at] of moved) {
      const target = targetOf(id);
      if (target.kind === "step") places.set(target.name, at);
      if (target.kind === "label")
        tree = withLabel(tree, { text: labelsOf(tree)[target.index]?.text ?? "", at }, target.index);
    }
    return withPlaces(tree, places);
  });
}
