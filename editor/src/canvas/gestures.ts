import { createContext } from "react";
import type { Target } from "./drawing";

/** What the parts of a canvas tell its owner. */
export interface Gestures {
  /** A click on a hop, its label or a count, whose rows are asked for. */
  look: (target: Target) => void;
  /** Whether a hop that leaves by `out` is labelled too, so that every hop has a label to open its menu from. */
  namesEveryGate?: boolean;
}

export const CanvasGestures = createContext<Gestures>({ look: () => undefined });

/** The types of what can be dropped on a canvas. */
export const DRAGGED = {
  step: "application/x-headrace-step",
  flow: "application/x-headrace-flow",
  file: "application/x-headrace-file",
};

/** The handle that covers a step while Shift is down. No gate can have this name. */
export const WHOLE_STEP = "*";
