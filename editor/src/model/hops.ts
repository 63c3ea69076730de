import { asText, get, items, type Mapping, putTop, textOf, type Tree } from "./tree";

export interface Gate {
  step: string;
  gate: string;
}

export interface Hop {
  source: Gate;
  target: Gate;
}

const NAME = String.raw`[\p{L}\p{N}_](?:[\p{L}\p{N}_ -]*[\p{L}\p{N}_])?`;
const END = String.raw`\s*(${NAME})(?:\.(${NAME}))?\s*`;
const HOP = new RegExp(`^${END}->${END}$`, "u");
const WHOLE_NAME = new RegExp(`^${NAME}$`, "u");

/** Of a step or a gate. */
export function isName(text: string): boolean {
  return WHOLE_NAME.test(text);
}

export function gateName({ step, gate }: Gate): string {
  return `${step}.${gate}`;
}

/** With both gates spelt out, as its queue is named. */
export function hopName(hop: Hop): string {
  return `${gateName(hop.source)} -> ${gateName(hop.target)}`;
}

function read(item: Tree): Hop | undefined {
  const [, source, output = "out", target, input = "in"] = HOP.exec(textOf(item)) ?? [];
  return source && target
    ? { source: { step: source, gate: output }, target: { step: target, gate: input } }
    : undefined;
}

function written({ source, target }: Hop): Tree {
  const end = (gate: Gate, usual: string) => (gate.gate === usual ? gate.step : gateName(gate));
  return asText(`${end(source, "out")} -> ${end(target, "in")}`);
}

export function hopsOf(flow: Mapping): Hop[] {
  return items(get(flow, "hops")).flatMap((item) => read(item) ?? []);
}

/** Each hop's item as the flow spells it, by the hop's name. */
export function writtenHops(flow: Mapping): Map<string, Tree> {
  return new Map(
    items(get(flow, "hops")).flatMap((item) => {
      const hop = read(item);
      return hop ? [[hopName(hop), item]] : [];
    }),
  );
}

export function withHops(flow: Mapping, hops: readonly Hop[]): Mapping {
  const had = new Set(hopsOf(flow).map(hopName));
  const added = [...new Map(hops.map((hop) => [hopName(hop), hop]))].filter(([name]) => !had.has(name));
  if (!added.length) return flow;
  return putTop(flow, "hops", { items: [...items(get(flow, "hops")), ...added.map(([, hop]) => written(hop))] });
}

/** Each keeps its place, which decides the order of united rows. One that becomes another's twin goes. */
export function mapHops(flow: Mapping, change: (hop: Hop) => Hop | undefined): Mapping {
  const old = items(get(flow, "hops"));
  const seen = new Set<string>();
  const changed = old.flatMap((item) => {
    const before = read(item);
    if (!before) return [item];
    const after = change(before);
    if (!after || seen.has(hopName(after))) return [];
    seen.add(hopName(after));
    return [hopName(after) === hopName(before) ? item : written(after)];
  });
  return old.every((item, at) => item === changed[at]) ? flow : putTop(flow, "hops", { items: changed });
}

/** These steps, and all whose rows can reach them. */
export function stepsAbove(flow: Mapping, steps: readonly string[]): Set<string> {
  const into = Map.groupBy(hopsOf(flow), (hop) => hop.target.step);
  const found = new Set(steps);
  for (const step of found) for (const hop of into.get(step) ?? []) found.add(hop.source.step);
  return found;
}
