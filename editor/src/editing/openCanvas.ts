import { create } from "zustand";

interface OpenCanvas {
  addStep: (type: string) => void;
  addFlow: (flow: string) => unknown;
}

/** How the palette and the tree of flows reach the flow that is being edited. */
export const useOpenCanvas = create<{ canvas?: OpenCanvas }>(() => ({}));
