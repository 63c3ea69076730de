import { createContext, type MouseEvent } from "react";
import type { Hop } from "../model/hops";
import type { Target } from "./drawing";

/** What the parts of a canvas tell its owner. */
export interface Gestures {
  /** A click on a hop or a count, whose rows are asked for. */
  look: (target: Target) => void;
  /** Unless set, gates cannot be changed. */
  changeGate?: (event: MouseEvent, hop: Hop, end: "source" | "target") => void;
}

export const CanvasGestures = createContext<Gestures>({ look: () => undefined });

/** The types of what can be dropped on a canvas. */
export const DRAGGED = { step: "application/x-headrace-step", flow: "application/x-headrace-flow" };

/** The handle that covers a step while Shift is down. No gate can have this name. */
export const WHOLE_STEP = "*";
