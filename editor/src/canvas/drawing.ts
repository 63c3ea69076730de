/** A flow as React Flow's nodes and edges. */

import type { Edge, Node } from "@xyflow/react";
import { useMemo } from "react";
import { useStepTypes } from "../api/queries";
import type { CheckResponse } from "../api/types";
import { type Gates, gatesOf, typeOf } from "../model/gates";
import { type Gate, type Hop, hopName, hopsOf } from "../model/hops";
import { heightOf, type Label, labelsOf, type Places, placesOf, STEP_WIDTH, writtenPlaces } from "../model/layout";
import { entries, get, type Mapping, textOf } from "../model/tree";
import { type Route, routesOf } from "./routing";

export interface Drawing {
  tree: Mapping;
  gates: ReadonlyMap<string, Gates>;
  hops: Hop[];
  places: Places;
  routes: ReadonlyMap<string, Route>;
  labels: Label[];
}

type Tone = "bad" | "warning";

export interface Count {
  text: string;
  /** In words. */
  meaning: string;
  tone?: Tone;
}

interface StepOverlay {
  notes?: { tone: Tone; text: string }[];
  status?: "running" | "retrying" | "stopped" | "disabled";
  /** For the gates that lead nowhere. */
  counts?: (Count & { gate: string })[];
}

/** The notes, statuses and counts that a check, a run or the queues add to the canvas. */
export interface Overlay {
  ofStep: (name: string) => StepOverlay;
  ofHop: (hop: Hop) => Count | undefined;
  /** The hops whose rows are on show. */
  isShown?: (hop: Hop) => boolean;
  isMoving?: boolean;
}

export type StepData = StepOverlay & Gates & { name: string; type: string; description: string; isEnabled: boolean };
export type StepNode = Node<Pick<StepData, keyof StepData>, "step">;
export type LabelNode = Node<{ text: string; index: number }, "label">;
export type AnyNode = StepNode | LabelNode;
export type HopEdge = Edge<{ hop: Hop; route?: Route; count?: Count; isShown: boolean }, "hop">;

export type Target =
  | { kind: "canvas" }
  | { kind: "step"; name: string }
  | { kind: "label"; index: number }
  | { kind: "hop"; hop: Hop }
  | { kind: "gate"; gate: Gate };

/** React Flow puts ids into selectors. */
export function stepId(name: string): string {
  return `step:${encodeURIComponent(name)}`;
}

export function labelId(index: number): string {
  return `label:${String(index)}`;
}

export function targetOf(id: string): Target {
  const rest = id.slice(id.indexOf(":") + 1);
  return id.startsWith("step:")
    ? { kind: "step", name: decodeURIComponent(rest) }
    : { kind: "label", index: Number(rest) };
}

export function useDrawing(tree: Mapping, checked?: CheckResponse["gates"]): Drawing {
  const types = useStepTypes();
  const gates = useMemo(() => gatesOf(tree, types, checked), [tree, types, checked]);
  const hops = useMemo(
    () => hopsOf(tree).filter(({ source, target }) => gates.has(source.step) && gates.has(target.step)),
    [tree, gates],
  );
  // Arranging is slow, and most changes leave all three as they were.
  const outline = JSON.stringify([[...writtenPlaces(tree)], [...gates], hops]);
  const placed = useMemo(() => {
    const [known, own, drawn] = JSON.parse(outline) as [[string, { x: number; y: number }][], [string, Gates][], Hop[]];
    const places = placesOf(new Map(known), new Map(own), drawn);
    return { places, routes: routesOf(places, new Map(own), drawn) };
  }, [outline]);
  return useMemo(() => ({ tree, gates, hops, ...placed, labels: labelsOf(tree) }), [tree, gates, hops, placed]);
}

export function nodesOf(
  { tree, gates, places, labels }: Drawing,
  overlay: Overlay,
  selected: ReadonlySet<string>,
): AnyNode[] {
  const notes = labels.map(({ text, at }, index): LabelNode => {
    const id = labelId(index);
    const data = { text, index };
    return { id, type: "label", position: at, data, selected: selected.has(id), ariaLabel: `Label ${text}` };
  });
  const steps = entries(get(tree, "steps")).map(({ key: name, value }): StepNode => {
    const own = gates.get(name) ?? { inputs: [], outputs: [] };
    const [type, description] = [typeOf(value), textOf(get(value, "description"))];
    const isEnabled = textOf(get(value, "enabled")) !== "false";
    return {
      id: stepId(name),
      type: "step",
      position: places.get(name) ?? { x: 0, y: 0 },
      width: STEP_WIDTH,
      height: heightOf(own),
      data: { name, type, description, isEnabled, ...own, ...overlay.ofStep(name) },
      selected: selected.has(stepId(name)),
      ariaLabel: `Step ${name}`,
    };
  });
  return [...notes, ...steps];
}

export function edgesOf({ hops, routes }: Drawing, overlay: Overlay, selected: ReadonlySet<string>): HopEdge[] {
  return [...new Map(hops.map((hop) => [hopName(hop), hop]))].map(([id, hop]) => ({
    id,
    type: "hop",
    source: stepId(hop.source.step),
    sourceHandle: hop.source.gate,
    target: stepId(hop.target.step),
    targetHandle: hop.target.gate,
    animated: overlay.isMoving,
    selected: selected.has(id),
    ariaLabel: `Hop ${id}`,
    data: { hop, route: routes.get(id), count: overlay.ofHop(hop), isShown: overlay.isShown?.(hop) ?? false },
  }));
}

/** Keeps each old one that is the same, so that it is not drawn again, and all that React Flow has added to the others. */
export function reconciled<T extends AnyNode | HopEdge>(old: T[], wanted: readonly T[]): T[] {
  const byId = new Map(old.map((each) => [each.id, each]));
  const all = wanted.map((each) => {
    const before = byId.get(each.id);
    const isDragged = before && "dragging" in before && before.dragging;
    const after = { ...before, ...each, ...(isDragged && { position: before.position }) };
    return before && JSON.stringify(before) === JSON.stringify(after) ? before : after;
  });
  return all.length === old.length && all.every((each, at) => each === old[at]) ? old : all;
}
