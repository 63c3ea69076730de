/** Adding, removing and renaming steps, with all that names them. */

import type { SettingHelp, StepHelp } from "../api/types";
import { namedGates } from "./gates";
import { type Gate, isName, mapHops } from "./hops";
import { FLOW_ENDING, fromProject } from "./paths";
import { renamedStep, type Renames } from "./stepIds";
import {
  entries,
  get,
  isList,
  isMapping,
  items,
  keys,
  type Mapping,
  put,
  putTop,
  renameKey,
  textOf,
  texts,
  type Tree,
  type Value,
} from "./tree";

const ERROR_STEP = /(?<=\bin\.error_step\s*[=!]==?\s*["'])[^"']+(?=["'])/g;

export function stepNames(flow: Mapping): string[] {
  return keys(get(flow, "steps"));
}

export function withStep(flow: Mapping, name: string, step: Tree): Mapping {
  return putTop(flow, "steps", put(get(flow, "steps"), name, step));
}

/** A gate that its settings rename keeps its hops. */
export function withSettings(flow: Mapping, name: string, step: Tree, help: StepHelp | undefined): Mapping {
  const [before, after] = [namedGates(get(flow, "steps", name), help), namedGates(step, help)];
  const [at, ...others] = [...after.keys()].filter((index) => before[index] !== after[index]);
  const [from = "", to = ""] =
    at === undefined || others.length || before.length !== after.length ? [] : [before[at], after[at]];
  // While it is typed, it may for a moment be no name or another gate's. Its hops then keep the last that was its own.
  const isOwn = (name: string, among: string[]) =>
    isName(name) && !help?.outputs.includes(name) && among.indexOf(name) === among.lastIndexOf(name);
  const isLeftBehind = (gate: string) =>
    !after.includes(gate) && !help?.outputs.includes(gate) && (gate === from || !isOwn(from, before));
  const renamed = (gate: string) => (isOwn(to, after) && isLeftBehind(gate) ? to : gate);
  return mapHops(withStep(flow, name, step), (hop) =>
    hop.source.step === name ? { ...hop, source: { step: name, gate: renamed(hop.source.gate) } } : hop,
  );
}

function withEachNamed(flow: Mapping, change: (byStep: Value) => Mapping): Mapping {
  const parts = ["steps", "layout"].filter((key) => isMapping(get(flow, key)));
  return parts.reduce((changed, key) => putTop(changed, key, change(get(flow, key))), flow);
}

export function withoutSteps(flow: Mapping, names: readonly string[]): Mapping {
  const gone = new Set(names);
  const rest = withEachNamed(flow, (byStep) => ({ entries: entries(byStep).filter((pair) => !gone.has(pair.key)) }));
  return mapHops(rest, (hop) => (gone.has(hop.source.step) || gone.has(hop.target.step) ? undefined : hop));
}

export function renameStep(flow: Mapping, from: string, to: string): Mapping {
  if (from === to) return flow;
  const end = (gate: Gate) => (gate.step === from ? { ...gate, step: to } : gate);
  // The layout may still have a place for a step of that name that is gone.
  const renamed = withEachNamed(flow, (byStep) => renameKey(put(byStep, to, undefined), from, to));
  const withNewHops = mapHops(renamed, (hop) => ({ source: end(hop.source), target: end(hop.target) }));
  return withMentions(withNewHops, new Map([[from, to]]));
}

/** The flow with the new names in the formulas that ask which step an error row is from. */
export function withMentions(flow: Mapping, renames: Renames): Mapping {
  const changed = (value: Tree): Tree => {
    if (!texts(value).some((text) => text.includes("error_step"))) return value;
    if (isList(value)) return { items: value.items.map(changed) };
    if (isMapping(value)) return { entries: value.entries.map((pair) => ({ ...pair, value: changed(pair.value) })) };
    const text = textOf(value).replace(ERROR_STEP, (name) => renamedStep(renames, name));
    return typeof value === "string" ? text : { quoted: text };
  };
  return putTop(flow, "steps", changed(get(flow, "steps") ?? null));
}

/** Those that a step of that flow holds or runs, as far as they are plainly named. */
export function flowsNamed(flow: string, step: Value, help: StepHelp | undefined): string[] {
  const values = (help?.settings ?? [])
    .filter((each) => each.names_parts)
    .flatMap((each) => items(get(step, each.name)));
  const paths = values.map(textOf).filter((path) => FLOW_ENDING.test(path) && !path.includes("$("));
  return paths.map((path) => fromProject(flow, path));
}

/** Whether its form shows a setting at once, rather than among those that are seldom used. */
export function isMainSetting({ shown_first }: StepHelp, { name, required, is_common }: SettingHelp): boolean {
  return required || (!is_common && (!shown_first.length || shown_first.includes(name)));
}
