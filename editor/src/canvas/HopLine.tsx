import { BaseEdge, EdgeLabelRenderer, type EdgeProps, Position } from "@xyflow/react";
import { type MouseEvent, use } from "react";
import { hopName } from "../model/hops";
import type { HopEdge } from "./drawing";
import { CanvasGestures } from "./gestures";
import { pathOf } from "./routing";

export function HopLine({ data, sourceX, sourceY, sourcePosition, targetX, targetY }: EdgeProps<HopEdge>) {
  const { look, changeGate } = use(CanvasGestures);
  if (!data) return null;
  const { hop, route = { nudge: 0 }, count, isShown } = data;
  const isBelow = sourcePosition === Position.Bottom;
  const { path, words } = pathOf({ x: sourceX, y: sourceY }, isBelow, { x: targetX, y: targetY }, route);
  const gate = (end: "source" | "target") => {
    const open = (event: MouseEvent) => changeGate?.(event, hop, end);
    const label = `${end === "source" ? "Output" : "Input"} gate of ${hopName(hop)}`;
    return changeGate ? (
      <button className="hop-gate" aria-label={label} aria-haspopup="menu" onClick={open} onContextMenu={open}>
        {hop[end].gate}
      </button>
    ) : (
      <span className="hop-gate">{hop[end].gate}</span>
    );
  };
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
          {(changeGate ?? hop.source.gate !== "out") && gate("source")}
          {hop.target.gate !== "in" && <>→{gate("target")}</>}
          {count && (
            <button
              className="count"
              data-tone={count.tone}
              aria-pressed={isShown}
              aria-label={`${hopName(hop)}: ${count.meaning}`}
              onClick={(event) => {
                event.stopPropagation();
                look({ kind: "hop", hop });
              }}
            >
              {count.text}
            </button>
          )}
        </div>
      </EdgeLabelRenderer>
    </>
  );
}
