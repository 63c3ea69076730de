/** Breaks a long arrangement of steps into lines, as text is broken, so that it can be read without scrolling. */

import type { Hop } from "./hops";

export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

type Boxes = ReadonlyMap<string, Box>;

/** The room for a flow on a small laptop. It is fixed, so that a flow is arranged alike for everyone. */
const FRAME = { width: 980, height: 480 };
/** A flow that fits at this zoom is left as it is. */
const READABLE_ZOOM = 0.7;
/** How much larger one more line must make the steps. */
const LEAST_GAIN = 1.15;
const MOST_LINES = 8;
const LINE_GAP = 90;

function boundsOf(boxes: readonly Box[]): Box {
  const [x, y] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  const right = Math.max(...boxes.map((box) => box.x + box.width));
  return { x, y, width: right - x, height: Math.max(...boxes.map((box) => box.y + box.height)) - y };
}

function zoomOf(boxes: Boxes): number {
  const { width, height } = boundsOf([...boxes.values()]);
  return Math.min(1, FRAME.width / width, FRAME.height / height);
}

/** The x of each column that starts a line. A line has at most `length` columns, if it can be broken that early. */
function lineStarts(columns: readonly number[], mayStart: readonly boolean[], length: number): number[] {
  const starts = [0];
  for (let start = 0; start + length < columns.length;) {
    const latest = mayStart.lastIndexOf(true, start + length);
    start = latest > start ? latest : mayStart.indexOf(true, start + length);
    if (start < 0) break;
    starts.push(start);
  }
  return starts.map((at) => columns[at] ?? 0);
}

function inLines(boxes: Boxes, starts: readonly number[]): Boxes {
  const moved = new Map(boxes);
  let top = 0;
  for (const [at, start] of starts.entries()) {
    const own = [...boxes].filter(([, { x }]) => x >= start && x < (starts[at + 1] ?? Infinity));
    const line = boundsOf(own.map(([, box]) => box));
    for (const [name, box] of own) moved.set(name, { ...box, x: box.x - line.x, y: box.y - line.y + top });
    top += line.height + LINE_GAP;
  }
  return moved;
}

/** The steps stand in columns. A line is broken only where at most one hop leads on to the next. */
export function wrapped(boxes: Boxes, hops: readonly Hop[]): Boxes {
  const columns = [...new Set([...boxes.values()].map(({ x }) => x))].sort((a, b) => a - b);
  const spans = hops.map(({ source, target }) => [source, target].map(({ step }) => boxes.get(step)?.x ?? NaN));
  const mayStart = columns.map(
    (x) => spans.filter((ends) => Math.min(...ends) < x && Math.max(...ends) >= x).length < 2,
  );
  let best = boxes;
  for (let lines = 2; lines <= MOST_LINES && boxes.size && zoomOf(best) < READABLE_ZOOM; lines++) {
    const tried = inLines(boxes, lineStarts(columns, mayStart, Math.ceil(columns.length / lines)));
    if (zoomOf(tried) > zoomOf(best) * LEAST_GAIN) best = tried;
  }
  return best;
}
