import { useReactFlow } from "@xyflow/react";
import { type RefObject, useEffect } from "react";

export const FITTING = { padding: { x: "40px", y: "50px" }, maxZoom: 1 } as const;

/** A flow that is all in view stays so when a panel opens or the window changes its size. */
export function useFitting(canvas: RefObject<HTMLElement | null>): void {
  const { getNodes, getNodesBounds, getViewport, fitView } = useReactFlow();
  useEffect(() => {
    let before: DOMRectReadOnly | undefined;
    // Sizes can change twice in a row, as when the side bar folds away in a narrower window.
    let [waiting, fitted] = [0, ""];
    const fit = () => {
      waiting++;
      // React Flow learns of the new size after this.
      requestAnimationFrame(() => {
        void fitView(FITTING).finally(() => {
          waiting--;
          fitted = JSON.stringify(getViewport());
        });
      });
    };
    const observer = new ResizeObserver(([entry]) => {
      const [all, { x, y, zoom }] = [getNodesBounds(getNodes()), getViewport()];
      const [left, top] = [all.x * zoom + x, all.y * zoom + y];
      const margins = ({ width, height }: DOMRectReadOnly) => [
        left,
        top,
        width - left - all.width * zoom,
        height - top - all.height * zoom,
      ];
      const fits = (frame: DOMRectReadOnly | undefined) => frame && Math.min(...margins(frame)) >= 0;
      const wasCentred = before && Math.abs(left - (margins(before)[2] ?? 0)) < 2;
      const wasFitted = waiting > 0 || fitted === JSON.stringify(getViewport());
      if (all.width && (wasFitted || (fits(before) && (wasCentred || !fits(entry?.contentRect))))) fit();
      before = entry?.contentRect;
    });
    if (canvas.current) observer.observe(canvas.current);
    return () => observer.disconnect();
  }, [canvas, getNodes, getNodesBounds, getViewport, fitView]);
}
