/** The route that each hop takes, past the steps between its ends, and a place for its words that no other's have. */

import { getSmoothStepPath, Position } from "@xyflow/react";
import type { Gates } from "../model/gates";
import { type Hop, hopName } from "../model/hops";
import { COLUMN, heightOf, type Places, type Point, STEP_WIDTH } from "../model/layout";

export interface Route {
  /** For a long hop, or one that leads back: how far below its start it runs. */
  lane?: number;
  /** How far its words are below their usual place. */
  nudge: number;
}

interface Box extends Point {
  height: number;
}

/** Along a step's lower edge. */
export const ERROR_GATE_AT = 0.85;

const GAP = COLUMN - STEP_WIDTH;
const CLEAR = 14;
const DROP = 18;
const WORDS = { width: 90, height: 23 };

/** How far down a step's side a gate is, from 0 to 1. The output `error` is not there. */
export function gateAt(names: readonly string[], name: string, isOutput: boolean): number | undefined {
  const beside = names.filter((each) => !isOutput || each !== "error");
  return beside.includes(name) ? (beside.indexOf(name) + 1) / (beside.length + 1) : undefined;
}

function leadsBack(from: Point, to: Point): boolean {
  return to.x < from.x + 2 * CLEAR;
}

function bend(from: Point, to: Point): string {
  const middle = (from.x + to.x) / 2;
  return `C${[middle, from.y, middle, to.y, to.x, to.y].join(" ")}`;
}

export function pathOf(
  gate: Point,
  isBelow: boolean,
  to: Point,
  { lane, nudge }: Route,
): { path: string; words: Point } {
  const from = isBelow ? { x: gate.x + STEP_WIDTH * (1 - ERROR_GATE_AT), y: gate.y + DROP } : gate;
  if (leadsBack(from, to)) {
    const ends = { sourceX: gate.x, sourceY: gate.y, targetX: to.x, targetY: to.y, targetPosition: Position.Left };
    const [path, x, y] = getSmoothStepPath({
      ...ends,
      sourcePosition: isBelow ? Position.Bottom : Position.Right,
      borderRadius: 14,
      centerY: lane === undefined ? undefined : from.y + lane,
    });
    return { path, words: { x, y } };
  }
  const start = `M${[gate.x, gate.y].join(" ")}${isBelow ? `Q${[gate.x, from.y, from.x, from.y].join(" ")}` : ""}`;
  const isLong = lane !== undefined && to.x - from.x > 2 * GAP;
  const next = isLong ? { x: from.x + GAP - CLEAR, y: from.y + lane } : to;
  const last = { x: to.x - GAP + CLEAR, y: next.y };
  const path = start + bend(from, next) + (isLong ? `H${String(last.x)}${bend(last, to)}` : "");
  const words =
    isLong && lane ? { x: next.x + GAP / 2, y: next.y } : { x: (from.x + next.x) / 2, y: (from.y + next.y) / 2 };
  return { path, words: { x: words.x, y: words.y + nudge } };
}

function laneOf(from: Point, to: Point, boxes: readonly Box[]): number | undefined {
  const between = boxes.filter(({ x }) => x + STEP_WIDTH > from.x + CLEAR && x < to.x - CLEAR);
  const hits = (top: number, bottom: number) =>
    between.some(({ y, height }) => bottom > y - CLEAR && top < y + height + CLEAR);
  if (!hits(Math.min(from.y, to.y), Math.max(from.y, to.y))) return undefined;
  const around = between.flatMap(({ y, height }) => [y - 2 * CLEAR, y + height + 3 * CLEAR]);
  const detour = (y: number) => Math.abs(y - from.y) + Math.abs(y - to.y);
  const lane = [from.y, to.y, ...around.sort((a, b) => detour(a) - detour(b))].find((y) => !hits(y, y));
  return lane === undefined ? undefined : lane - from.y;
}

/** The lane of a hop that leads back: the middle of the widest gap between steps, from the height of one end to the other. */
function laneBack(from: Point, to: Point, boxes: readonly Box[]): number | undefined {
  const [top, bottom] = [Math.min(from.y, to.y), Math.max(from.y, to.y)];
  const between = boxes.filter(({ x }) => x + STEP_WIDTH > to.x - CLEAR && x < from.x + CLEAR);
  let [reached, widest] = [top, { middle: 0, size: 0 }];
  for (const { y, height } of between.toSorted((a, b) => a.y - b.y)) {
    if (y <= bottom && y - reached > widest.size) widest = { middle: (y + reached) / 2, size: y - reached };
    reached = Math.max(reached, y + height);
  }
  return widest.size ? widest.middle - from.y : undefined;
}

export function routesOf(places: Places, gates: ReadonlyMap<string, Gates>, hops: readonly Hop[]): Map<string, Route> {
  const boxes = new Map(
    [...gates].map(([name, own]) => [name, { x: 0, y: 0, ...places.get(name), height: heightOf(own) }]),
  );
  const all = [...boxes.values()];
  const paths = hops.flatMap((hop) => {
    const [source, target] = [boxes.get(hop.source.step), boxes.get(hop.target.step)];
    if (!source || !target) return [];
    const down = gateAt(gates.get(hop.source.step)?.outputs ?? [], hop.source.gate, true);
    const from = { x: source.x + STEP_WIDTH, y: source.y + (down ? source.height * down : source.height + DROP) };
    const to = {
      x: target.x,
      y: target.y + target.height * (gateAt(gates.get(hop.target.step)?.inputs ?? [], hop.target.gate, false) ?? 0),
    };
    const lane = (leadsBack(from, to) ? laneBack : laneOf)(from, to, all);
    return [{ name: hopName(hop), lane, words: pathOf(from, false, to, { lane, nudge: 0 }).words }];
  });
  const taken: Point[] = [];
  const routes = paths
    .sort((a, b) => a.words.y - b.words.y)
    .map(({ name, lane, words: { x, y } }) => {
      const above = taken.filter((other) => Math.abs(other.x - x) < WORDS.width);
      const free = Math.max(y, ...above.map((other) => other.y + WORDS.height));
      // Among very many, words that are far from their hop would mislead more than ones that overlap.
      const nudge = free - y > 2 * WORDS.height ? 0 : free - y;
      taken.push({ x, y: y + nudge });
      return [name, { lane, nudge }] as const;
    });
  return new Map(routes);
}
