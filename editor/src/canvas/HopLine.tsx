import { BaseEdge, EdgeLabelRenderer, type EdgeProps, getBezierPath } from "@xyflow/react";
import { type MouseEvent, use } from "react";
import { hopName } from "../model/hops";
import type { HopEdge } from "./drawing";
import { CanvasGestures } from "./gestures";

export function HopLine({ data, ...ends }: EdgeProps<HopEdge>) {
  const { look, changeGate } = use(CanvasGestures);
  if (!data) return null;
  const { hop, count, isShown } = data;
  const [path, x, y] = getBezierPath(ends);
  const gate = (end: "source" | "target") => {
    const open = (event: MouseEvent) => changeGate?.(event, hop, end);
    const label = `${end === "source" ? "Output" : "Input"} gate of ${hopName(hop)}`;
    return changeGate ? (
      <button aria-label={label} aria-haspopup="menu" onClick={open} onContextMenu={open}>
        {hop[end].gate}
      </button>
    ) : (
      <span>{hop[end].gate}</span>
    );
  };
  return (
    <>
      <BaseEdge
        path={path}
        className={[hop.source.gate === "error" && "of-errors", isShown && "is-shown"].filter(Boolean).join(" ")}
      />
      <EdgeLabelRenderer>
        <div className="hop-words nodrag nopan" style={{ transform: `translate(${String(x)}px, ${String(y)}px)` }}>
          <div className="hop-gates" data-raised={count ? "" : undefined}>
            {gate("source")}
            {hop.target.gate !== "in" && <>→{gate("target")}</>}
          </div>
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
