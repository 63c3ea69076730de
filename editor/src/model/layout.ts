/** Where steps and labels are. A flow's `layout` has `STEP: [x, y]`, and each of its `labels` is `{text, at: [x, y]}`. */

import { Graph, layout } from "@dagrejs/dagre";
import type { Gates } from "./gates";
import type { Hop } from "./hops";
import {
  asText,
  entries,
  get,
  isMapping,
  items,
  type Mapping,
  put,
  putTop,
  textOf,
  type Tree,
  type Value,
} from "./tree";
import { type Box, wrapped } from "./wrapping";

export interface Point {
  x: number;
  y: number;
}

export type Places = ReadonlyMap<string, Point>;

export interface Label {
  text: string;
  at: Point;
}

export const GRID = 10;
export const STEP_WIDTH = 180;
export const COLUMN = STEP_WIDTH + 120;
export const ROW = 110;

export function heightOf({ inputs, outputs }: Gates): number {
  const most = Math.max(inputs.length, outputs.filter((gate) => gate !== "error").length);
  return most > 2 ? 25 * (most + 1) : 60;
}

function pointOf(value: Value): Point | undefined {
  const [x = NaN, y = NaN] = items(value).map((each) => parseFloat(textOf(each)));
  return Math.abs(x) < 1e7 && Math.abs(y) < 1e7 ? { x, y } : undefined;
}

function snapped(length: number): number {
  return Math.round(length / GRID) * GRID;
}

function written({ x, y }: Point): Tree {
  return { items: [String(snapped(x)), String(snapped(y))] };
}

export function writtenPlaces(flow: Mapping): Places {
  const found = new Map<string, Point>();
  for (const { key, value } of entries(get(flow, "layout"))) {
    const point = pointOf(value);
    if (point) found.set(key, point);
  }
  return found;
}

/** Those that have not moved stay as they are written. */
export function withPlaces(flow: Mapping, places: Places): Mapping {
  const old = writtenPlaces(flow);
  const moved = [...places].filter(([name, { x, y }]) => old.get(name)?.x !== x || old.get(name)?.y !== y);
  if (!moved.length) return flow;
  const all = moved.reduce<Value>((sofar, [name, point]) => put(sofar, name, written(point)), get(flow, "layout"));
  return putTop(flow, "layout", all);
}

/** From left to right, with as few crossing hops as can be found. A long flow goes on in further lines. */
export function arranged(gates: ReadonlyMap<string, Gates>, hops: readonly Hop[]): Places {
  const graph = new Graph().setGraph({ rankdir: "LR", ranksep: COLUMN - STEP_WIDTH, nodesep: ROW - 60, edgesep: 50 });
  // It keeps its nodes in plain objects, where `constructor` would be found.
  const ids = new Map([...gates.keys()].map((name, at) => [name, `step ${String(at)}`]));
  for (const [name, own] of gates) graph.setNode(ids.get(name) ?? "", { width: STEP_WIDTH, height: heightOf(own) });
  const rank = (hop: Hop) => gates.get(hop.source.step)?.outputs.indexOf(hop.source.gate) ?? 0;
  // It puts the last edge on top.
  for (const hop of hops.toSorted((a, b) => rank(a) - rank(b)).reverse()) {
    const [source, target] = [ids.get(hop.source.step), ids.get(hop.target.step)];
    if (source && target) graph.setEdge(source, target, {});
  }
  layout(graph);
  const boxes = [...ids].map(([name, id]) => {
    const { x, y, width, height } = graph.node(id) as Box;
    return [name, { x: x - width / 2, y: y - height / 2, width, height }] as const;
  });
  return new Map(
    [...wrapped(new Map(boxes), hops)].map(([name, { x, y }]) => [name, { x: snapped(x), y: snapped(y) }]),
  );
}

/** That point, or else the nearest below it where no step is. */
export function freePlace(wanted: Point, places: Places): Point {
  const near = [...places.values()].filter(({ x }) => Math.abs(x - wanted.x) < STEP_WIDTH + GRID);
  let y = wanted.y;
  for (const other of near.toSorted((a, b) => a.y - b.y)) if (Math.abs(other.y - y) < 70) y = other.y + ROW;
  return { x: wanted.x, y };
}

/** Of every step. One that the file has no place for goes beside what feeds it. */
export function placesOf(known: Places, gates: ReadonlyMap<string, Gates>, hops: readonly Hop[]): Places {
  const places = new Map([...known].filter(([name]) => gates.has(name)));
  if (!places.size) return arranged(gates, hops);
  for (const name of [...gates.keys()].filter((each) => !places.has(each))) {
    const feeder = places.get(hops.find((hop) => hop.target.step === name)?.source.step ?? "");
    const wanted = feeder ? { x: feeder.x + COLUMN, y: feeder.y } : cornerOf([...places.values()]);
    places.set(name, freePlace(wanted, places));
  }
  return places;
}

export function cornerOf(points: readonly Point[]): Point {
  return { x: Math.min(...points.map(({ x }) => x)), y: Math.min(...points.map(({ y }) => y)) };
}

export function labelsOf(flow: Mapping): Label[] {
  return items(get(flow, "labels")).map((label, index) => ({
    text: textOf(isMapping(label) ? get(label, "text") : label),
    at: pointOf(get(label, "at")) ?? { x: index * COLUMN, y: -ROW },
  }));
}

/** With no index, it is a new one. */
export function withLabel(flow: Mapping, { text, at }: Label, index?: number): Mapping {
  const old = items(get(flow, "labels"));
  const own = old[index ?? old.length];
  const label = put(textOf(get(own, "text")) === text ? own : put(own, "text", asText(text)), "at", written(at));
  return putTop(flow, "labels", { items: old.toSpliced(index ?? old.length, 1, label) });
}

export function withoutLabels(flow: Mapping, indexes: readonly number[]): Mapping {
  const kept = items(get(flow, "labels")).filter((_, at) => !indexes.includes(at));
  return indexes.length ? putTop(flow, "labels", { items: kept }) : flow;
}
