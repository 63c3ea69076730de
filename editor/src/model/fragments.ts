/** Steps and labels that have been copied, with the parameters and services that they need. */

import type { Schemas, Shape, StepTypes } from "../api/types";
import { typeOf } from "./gates";
import { type Gate, type Hop, hopName, hopsOf, withHops, writtenHops } from "./hops";
import { cornerOf, type Label, labelsOf, type Places, type Point, withLabel, withPlaces } from "./layout";
import { parametersNeeded } from "./parameters";
import { folderOf, fromFlow, fromProject, isNear } from "./paths";
import { stepNames, withStep } from "./steps";
import {
  entries,
  get,
  inBrief,
  isList,
  isMapping,
  items,
  keys,
  type Mapping,
  type Pair,
  put,
  putTop,
  textOf,
  texts,
  type Tree,
  unusedName,
  type Value,
} from "./tree";

export interface Fragment {
  /** The flow that it is from. */
  flow: string;
  steps: (Pair & { at: Point })[];
  hops: Hop[];
  labels: Label[];
  parameters: Pair[];
  services: Pair[];
  /** How its flow spells them, by which the server finds their comments. A copy by an older version lacks this. */
  written?: { text: string; hops: Tree[]; labels: Tree[] };
}

/** What a paste has added, each with what it is a copy of. */
export type Paste = Schemas["Paste"];

/** `labels` are indexes among the flow's labels. */
export function fragmentOf(flow: string, tree: Mapping, text: string, places: Places, labels: number[]): Fragment {
  const steps = entries(get(tree, "steps")).flatMap((pair) => {
    const at = places.get(pair.key);
    return at ? [{ ...pair, at }] : [];
  });
  const words = new Set(texts({ entries: steps }));
  const services = entries(get(tree, "services")).filter(({ key }) => words.has(key));
  const needed = parametersNeeded(tree, { entries: [...steps, ...services] }).map(({ name }) => name);
  const hops = hopsOf(tree).filter((hop) => places.has(hop.source.step) && places.has(hop.target.step));
  const hopItems = writtenHops(tree);
  const isChosen = (_: unknown, index: number) => labels.includes(index);
  return {
    flow,
    steps,
    hops,
    labels: labelsOf(tree).filter(isChosen),
    parameters: entries(get(tree, "parameters")).filter(({ key }) => needed.includes(key)),
    services,
    written: {
      text,
      hops: hops.map((hop) => hopItems.get(hopName(hop)) ?? null),
      labels: items(get(tree, "labels")).filter(isChosen),
    },
  };
}

export function cornerOfFragment({ steps, labels }: Fragment): Point {
  return cornerOf([...steps, ...labels].map(({ at }) => at));
}

/** Steps get new names where theirs are taken, and paths go on naming the same files. */
export function pasted(flow: string, tree: Mapping, fragment: Fragment, at: Point, types: StepTypes) {
  const corner = cornerOfFragment(fragment);
  const moved = ({ x, y }: Point) => ({ x: x - corner.x + at.x, y: y - corner.y + at.y });
  const rebase = (path: string) =>
    isNear(path) && folderOf(flow) !== folderOf(fragment.flow)
      ? fromFlow(flow, fromProject(fragment.flow, path))
      : path;
  const before = tree;
  const names = new Map<string, string>();
  for (const step of fragment.steps) {
    const name = unusedName(step.key, stepNames(tree));
    const settings = types.get(typeOf(step.value))?.settings ?? [];
    names.set(step.key, name);
    tree = withStep(tree, name, withPaths(step.value, [{ kind: "record", settings, members: [] }], rebase));
    tree = withPlaces(tree, new Map([[name, moved(step.at)]]));
  }
  const end = (gate: Gate) => ({ ...gate, step: names.get(gate.step) ?? gate.step });
  const hops = fragment.hops.map((hop) => ({ source: end(hop.source), target: end(hop.target) }));
  tree = withHops(tree, hops);
  for (const label of fragment.labels) tree = withLabel(tree, { ...label, at: moved(label.at) });
  const parameter = (value: Tree) => (isMapping(value) ? changed(value, "default", rebase) : retold(value, rebase));
  const url = (text: string) => text.replace(/(?<=^sqlite[+\w]*:\/\/\/).*/, rebase);
  const unlike = (part: "parameters" | "services", adapt: (value: Tree) => Tree) =>
    fragment[part].filter(
      ({ key, value }) => get(tree, part, key) !== undefined && inBrief(get(tree, part, key)) !== inBrief(adapt(value)),
    );
  const service = (value: Tree) => changed(value, "url", url);
  const clashes = [...unlike("parameters", parameter), ...unlike("services", service)].map(({ key }) => key);
  tree = withLacking(tree, "parameters", fragment.parameters, parameter);
  tree = withLacking(tree, "services", fragment.services, service);
  return { tree, steps: [...names.values()], clashes, paste: pasteOf(fragment, before, tree, names, hops) };
}

function pasteOf(
  { written }: Fragment,
  before: Mapping,
  after: Mapping,
  names: ReadonlyMap<string, string>,
  hops: readonly Hop[],
): Paste | undefined {
  if (!written?.text.includes("#")) return undefined;
  const hopItems = writtenHops(after);
  const labels = items(get(after, "labels")).slice(labelsOf(before).length);
  const added = (part: string) => keys(get(after, part)).slice(keys(get(before, part)).length);
  const member = (part: Paste["members"][number]["part"], original: Value, copy: Value) => ({
    part,
    original: original ?? null,
    pasted: copy ?? null,
  });
  const members = [
    ...[...names].map(([original, name]) => member("steps", original, name)),
    ...hops.map((hop, at) => member("hops", written.hops[at], hopItems.get(hopName(hop)))),
    ...labels.map((label, at) => member("labels", written.labels[at], label)),
    ...(["parameters", "services"] as const).flatMap((part) => added(part).map((name) => member(part, name, name))),
  ];
  return { text: written.text, members };
}

function withLacking(tree: Mapping, part: string, pairs: readonly Pair[], adapt: (value: Tree) => Tree): Mapping {
  const lacking = pairs.filter(({ key }) => get(tree, part, key) === undefined);
  const added = lacking.map(({ key, value }) => ({ key, value: adapt(value) }));
  return added.length ? putTop(tree, part, { entries: [...entries(get(tree, part)), ...added] }) : tree;
}

function retold(value: Tree, change: (text: string) => string): Tree {
  const text = change(textOf(value));
  return text === textOf(value) ? value : text;
}

function changed(parent: Tree, key: string, change: (text: string) => string): Tree {
  const value = get(parent, key);
  return value == null ? parent : put(parent, key, retold(value, change));
}

function withPaths(
  value: Tree,
  shapes: readonly Pick<Shape, "kind" | "members" | "settings">[],
  change: (path: string) => string,
): Tree {
  const members = shapes.flatMap((shape) => shape.members);
  if (isList(value)) return { items: value.items.map((item) => withPaths(item, members, change)) };
  if (isMapping(value)) {
    const settings = shapes.flatMap((shape) => shape.settings);
    const inner = (key: string) => settings.find(({ name }) => name === key)?.shapes ?? [];
    return {
      entries: value.entries.map((pair) => ({ ...pair, value: withPaths(pair.value, inner(pair.key), change) })),
    };
  }
  return [...shapes, ...members].some(({ kind }) => kind === "path") ? retold(value, change) : value;
}
