import { BaseEdge, EdgeLabelRenderer, type EdgeProps, Position } from "@xyflow/react";
import { use } from "react";
import { hopName } from "../model/hops";
import type { HopEdge } from "./drawing";
import { CanvasGestures } from "./gestures";
import { pathOf } from "./routing";

export function HopLine({ data, sourceX, sourceY, sourcePosition, targetX, targetY }: EdgeProps<HopEdge>) {
  const { namesEveryGate = false } = use(CanvasGestures);
  if (!data) return null;
  const { hop, route = { nudge: 0 }, count, isShown } = data;
  const isBelow = sourcePosition === Position.Bottom;
  const { path, words } = pathOf({ x: sourceX, y: sourceY }, isBelow, { x: targetX, y: targetY }, route);
  // React passes a click on these buttons up to the hop, which selects it and shows its rows.
  const gate = (end: "source" | "target") => (
    <button
      className="hop-gate"
      aria-label={`${end === "source" ? "Output" : "Input"} gate of ${hopName(hop)}`}
      title={hop[end].gate}
    >
      {hop[end].gate}
    </button>
  );
  return (
    <>
      <BaseEdge
        path={path}
        className={[hop.source.gate === "error" && "of-errors", isShown && "is-shown"].filter(Boolean).join(" ")}
      />
      <EdgeLabelRenderer>
        <div
          className="hop-words nodrag nopan"
          style={{ transform: `translate(${String(words.x)}px, ${String(words.y)}px) translate(-50%, -50%)` }}
        >
          {(namesEveryGate || hop.source.gate !== "out") && gate("source")}
          {hop.target.gate !== "in" && <>→{gate("target")}</>}
          {count && (
            <button
              className="count"
              data-tone={count.tone}
              aria-pressed={isShown}
              aria-label={`${hopName(hop)}: ${count.meaning}`}
            >
              {count.text}
            </button>
          )}
        </div>
      </EdgeLabelRenderer>
    </>
  );
}
