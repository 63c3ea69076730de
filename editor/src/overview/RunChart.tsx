import { type KeyboardEvent, memo } from "react";
import type { Schemas } from "../api/types";
import { STATUSES } from "../runs/Status";
import { linkTo } from "../shell/tabs";
import { counted, duration, moment } from "../ui/wording";

type Run = Schemas["RecentRun"];
type Skipped = Schemas["SkippedTimes"];

const SLOTS = 20;
const SLOT = 10;
const BAR = 7;
/** The bars of durations rise from this line, and those of rows hang below it. */
const AXIS = 25;
const [TALLEST, DEEPEST, HEIGHT] = [17, 14, 41];

function aboutRun({ run_id, status, start_time, duration_ms, rows, error_rows }: Run): string {
  const took = duration_ms === null ? [] : [duration(duration_ms)];
  const errors = error_rows ? [counted(error_rows, "error row")] : [];
  const facts = [STATUSES[status][0], moment(start_time), ...took, counted(rows, "row"), ...errors];
  return `Run ${String(run_id)}: ${facts.join(" · ")}`;
}

/** A value that is not zero stays visible beside a much greater one. */
function scaled(value: number, most: number, length: number): number {
  return value && Math.max(2, (value / most) * length);
}

function Bars({ run, longest, largest }: { run: Run; longest: number; largest: number }) {
  const height = run.duration_ms === null ? TALLEST : Math.max(2, scaled(run.duration_ms, longest, TALLEST));
  const top = AXIS - height;
  return (
    <>
      <rect className="slot" width={SLOT} height={HEIGHT} rx={2} />
      <rect className="took" x={1.5} y={top} width={BAR} height={height} rx={1} />
      <rect className="rows" x={1.5} y={AXIS + 2} width={BAR} height={scaled(run.rows, largest, DEEPEST)} rx={1} />
      {(run.status === "ERROR" || run.status === "TIMEOUT") && (
        <path className="cross" d={`M3 ${String(top - 6.5)}l4 4m0 -4l-4 4`} />
      )}
    </>
  );
}

function SkipMark({ skipped: { count, first, reason } }: { skipped: Skipped }) {
  const words = `${counted(count, "scheduled run")} skipped from ${moment(first)}. ${reason}`;
  return (
    <g role="img" aria-label={words}>
      <title>{words}</title>
      <rect className="slot" width={SLOT} height={HEIGHT} rx={2} />
      <circle className="skipped" cx={SLOT / 2} cy={AXIS - 4} r={2.75} />
    </g>
  );
}

/** The chart is one stop for the Tab key, and the arrow keys go from run to run. */
function moveFocus(event: KeyboardEvent<SVGSVGElement>): void {
  const links = [...event.currentTarget.querySelectorAll<SVGAElement>("a")];
  const at = links.indexOf(event.target as SVGAElement);
  const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: links.length - 1 }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  links[to]?.focus();
}

/** A flow's recent runs, oldest first, each with a bar for its duration and one for its rows. */
export const RunChart = memo(function RunChart({ flow, recent }: { flow: string; recent: Schemas["RecentRuns"] }) {
  const timeOf = (each: Run | Skipped) => Date.parse("run_id" in each ? each.start_time : each.first);
  const slots = [...recent.runs, ...recent.skipped].toSorted((a, b) => timeOf(a) - timeOf(b)).slice(-SLOTS);
  const runs = slots.filter((each) => "run_id" in each);
  const longest = Math.max(...runs.map((run) => run.duration_ms ?? 0));
  const largest = Math.max(...runs.map((run) => run.rows));
  const last = runs.at(-1);
  if (!slots.length) return null;
  return (
    <div className="run-chart">
      <svg
        width={SLOTS * SLOT}
        height={HEIGHT}
        role="group"
        aria-label={`Recent runs of ${flow}`}
        onKeyDown={moveFocus}
      >
        <path className="axis" d={`M0 ${String(AXIS + 1)}h${String(SLOTS * SLOT)}`} />
        {slots.map((each, at) => (
          <g
            key={"run_id" in each ? each.run_id : each.first}
            transform={`translate(${String((SLOTS - slots.length + at) * SLOT)})`}
          >
            {"run_id" in each ? (
              <a
                href={linkTo("run", each.run_id)}
                aria-label={aboutRun(each)}
                data-status={each.status}
                tabIndex={each === last ? 0 : -1}
              >
                <title>{aboutRun(each)}</title>
                <Bars run={each} longest={longest} largest={largest} />
              </a>
            ) : (
              <SkipMark skipped={each} />
            )}
          </g>
        ))}
      </svg>
      {last && (
        <div className="number" aria-hidden>
          <div>{last.duration_ms === null ? "\u00a0" : duration(last.duration_ms)}</div>
          <div>{counted(last.rows, "row")}</div>
        </div>
      )}
    </div>
  );
});

export function ChartLegend() {
  return (
    <span className="chart-legend">
      <span data-of="took">Duration</span>
      <span data-of="rows" title="The most rows that left by any one gate">
        Rows
      </span>
    </span>
  );
}
