import { IconArrowRight, IconEqual } from "@tabler/icons-react";
import { useState } from "react";
import type { Shape } from "../api/types";
import { labelOf } from "../ui/wording";
import { completed, type NamePair, pairsOf, pairsValue } from "./keys";
import { Adding, MemberMenu } from "./members";
import type { ShapedProps } from "./scope";
import { TextPicker } from "./Suggesting";

const EMPTY: NamePair = ["", ""];

/** The mapping of a setting that is either a list of names, or a mapping to names of the same kind or another. */
export function pairShapeOf(shapes: readonly Shape[]): Shape | undefined {
  const of = (kind: Shape["kind"]) => shapes.find((shape) => shape.kind === kind && shape.members[0]?.names);
  return of("list") && of("mapping");
}

function headingOf(shape: Shape | null | undefined): string {
  const { what = "name", of = [] } = shape?.names ?? {};
  return labelOf(what === "field" ? [...of, what].join(" ") : what);
}

/** Pairs of names, such as a join's keys. Each side offers its own candidates. */
export function PairsInput({ label, shape, value, onChange }: ShapedProps) {
  // A pair that is unfinished, or repeats a key, has no place in the flow yet.
  const [entered, setEntered] = useState<NamePair[]>([]);
  const isEntered = JSON.stringify(pairsValue(entered) ?? null) === JSON.stringify(value ?? null);
  const written = isEntered ? entered : (pairsOf(value) ?? []);
  const pairs = written.length ? written : [EMPTY];
  const change = (now: NamePair[]) => {
    setEntered(now);
    onChange(pairsValue(now));
  };
  const keys = pairs.map((pair) => completed(pair)[0]);
  const shapes = [shape.key, shape.members[0]];
  // A key that names nothing is a new name for the other side, and so comes after it.
  const isMatched = Boolean(shape.key?.names);
  const [first, second] = isMatched ? ([0, 1] as const) : ([1, 0] as const);
  const Between = isMatched ? IconEqual : IconArrowRight;

  const picker = (pair: NamePair, at: number, side: 0 | 1) => (
    <TextPicker
      aria-label={`${headingOf(shapes[side])} ${String(at + 1)} of ${label}`}
      shape={shapes[side]}
      placeholder={completed(pair)[side] || (shapes[side]?.names ? `Pick a ${shapes[side].names.what}` : "The same")}
      error={side === 0 && keys[at] && keys.indexOf(keys[at]) < at ? "It is there already." : undefined}
      value={pair[side]}
      onChange={(name) => change(pairs.with(at, side ? [pair[0], name] : [name, pair[1]]))}
    />
  );
  return (
    <div className="members">
      <div className="pair pair-headings" aria-hidden>
        <span>{headingOf(shapes[first])}</span>
        <span />
        <span>{headingOf(shapes[second])}</span>
      </div>
      {pairs.map((pair, at) => (
        <div className="member pair" key={at}>
          {picker(pair, at, first)}
          <Between className="between" size={14} aria-hidden />
          {picker(pair, at, second)}
          <MemberMenu label={`${label} ${String(at + 1)}`} all={pairs} at={at} onChange={change} />
        </div>
      ))}
      <Adding label={label} onAdd={() => change([...pairs, EMPTY])} />
    </div>
  );
}
