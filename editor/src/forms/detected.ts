/** Puts what was detected in a file into its reader's settings. */

import {
  entries,
  get,
  isMapping,
  type Mapping,
  mapping,
  type Pair,
  put,
  textOf,
  type Tree,
  type Value,
} from "../model/tree";

/** The settings that describe one file, and need not suit another. */
const OF_ONE_FILE =
  "charset separator skip_rows header_rows sheet record lines decimal thousands currency quote escape optional".split(
    " ",
  );

/** A declared field to which detection has given another type, format or place. */
export interface Retyped {
  name: string;
  before: Tree;
  now: Tree;
}

function headerOf({ key, value }: Pair): string {
  return textOf(get(value, "column")) || key;
}

/** The column that a field is read from, in a form to compare. */
export function columnOf(pair: Pair): string {
  return headerOf(pair).toLowerCase();
}

function indexOf({ value }: Pair): number | undefined {
  const column = get(value, "column");
  return typeof column === "string" && /^\d+$/.test(column) ? Number(column) : undefined;
}

function spelledOut(declared: Value): Mapping {
  return isMapping(declared) ? declared : mapping({ type: declared });
}

/** How a field's values are read, on one line: `date %d.%m.%Y`. */
export function readAs(declared: Value): string {
  const parts = ["type", "format", "start", "width"].map((key) => [key, textOf(get(spelledOut(declared), key))]);
  return parts
    .flatMap(([key = "", text]) => (text ? [key === "start" || key === "width" ? `${key} ${text}` : text] : []))
    .join(" ");
}

/** The field with its own name and column, and all else as it was found. */
function redeclared(own: Pair, found: Pair | undefined): Pair {
  if (!found || readAs(own.value) === readAs(found.value)) return own;
  const now = put(spelledOut(found.value), "column", get(own.value, "column"));
  return { key: own.key, value: now.entries.length === 1 ? (get(now, "type") ?? now) : now };
}

interface Options {
  /** The columns whose fields stay as they are declared. */
  settled: ReadonlySet<string>;
  /** Whether every column was found, so that a field's index says which one it is. */
  hasAllColumns: boolean;
}

/** Declared fields keep their names and their order, and take the types that were found. Those not found are dropped. */
export function withDetected(step: Value, found: Value, { settled, hasAllColumns }: Options) {
  const detected = entries(get(found, "fields"));
  const byColumn = Map.groupBy(detected, columnOf);
  const retyped: Retyped[] = [];
  const kept = entries(get(step, "fields")).flatMap((pair) => {
    const index = indexOf(pair);
    // Two headers may differ only in their case.
    const alike = byColumn.get(columnOf(pair)) ?? [];
    const match =
      alike.find((each) => headerOf(each) === headerOf(pair)) ??
      alike[0] ??
      (hasAllColumns && index !== undefined ? detected[index] : undefined);
    if (!match && index === undefined) return [];
    const now = settled.has(columnOf(pair)) ? pair : redeclared(pair, match);
    if (now !== pair) retyped.push({ name: pair.key, before: pair.value, now: now.value });
    return [now];
  });
  const [names, columns] = [new Set(kept.map(({ key }) => key)), new Set(kept.map(columnOf))];
  const fields = [...kept, ...detected.filter((pair) => !names.has(pair.key) && !columns.has(columnOf(pair)))];
  const settings = entries(found).filter(({ key }) => key !== "path" && key !== "fields");
  const all = settings.reduce((now, { key, value }) => put(now, key, value), { entries: entries(step) });
  return { step: put(all, "fields", fields.length ? { entries: fields } : undefined), retyped };
}

/** The step without the settings that it had, and still has, for another file. */
export function withoutOutdated(step: Value, before: Value | false): Mapping {
  const isOutdated = ({ key, value }: Pair) =>
    before && OF_ONE_FILE.includes(key) && JSON.stringify(get(before, key)) === JSON.stringify(value);
  return { entries: entries(step).filter((pair) => !isOutdated(pair)) };
}
