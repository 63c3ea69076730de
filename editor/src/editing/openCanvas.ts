import { create } from "zustand";
import type { Point } from "../model/layout";
import type { Mapping } from "../model/tree";

interface OpenCanvas {
  flow: string;
  addStep: (type: string) => void;
  addFlow: (flow: string) => unknown;
  /** Adds a step with no hop into it. */
  addSource: (name: string, step: Mapping, at?: Point) => void;
}

/** How the side tabs reach the flow that is being edited. */
export const useOpenCanvas = create<{ canvas?: OpenCanvas }>(() => ({}));
