import { createElement, use } from "react";
import type { StepHelp } from "../api/types";
import shapesUrl from "@tabler/icons/tabler-nodes-outline.json?url";

type Shapes = Record<string, [tag: string, attributes: Record<string, string>][] | undefined>;

const HUES: Record<string, number | undefined> = {
  Files: 205,
  Rows: 160,
  Databases: 265,
  Network: 25,
  Jobs: 330,
  Enrichment: 45,
};

/** All of them, as another package's step may name any. */
const shapes = fetch(shapesUrl).then((answer) => answer.json() as Promise<Shapes>);

export function hueOf(help: StepHelp | undefined): number {
  return HUES[help?.group ?? ""] ?? 230;
}

export function StepIcon({ help, size }: { help: StepHelp | undefined; size: number }) {
  const all = use(shapes);
  const inner = Math.round(size * 0.64);
  return (
    <span className="step-icon" style={{ width: size, height: size, "--hue": hueOf(help) } as object} aria-hidden>
      <svg
        viewBox="0 0 24 24"
        width={inner}
        height={inner}
        fill="none"
        stroke="currentColor"
        strokeWidth={1.8}
        strokeLinecap="round"
        strokeLinejoin="round"
      >
        {(all[help?.icon ?? "help"] ?? all.puzzle)?.map(([tag, attributes], key) =>
          createElement(tag, { ...attributes, key }),
        )}
      </svg>
    </span>
  );
}
