/** For tests: trees from plain values, and back. */

import { isList, isMapping, type Mapping, textOf, type Tree, type Value } from "./tree";

type Plain = string | Plain[] | { [key: string]: Plain };

function from(value: Plain): Tree {
  if (typeof value === "string") return value;
  return Array.isArray(value) ? { items: value.map(from) } : treeOf(value);
}

export function treeOf(values: Record<string, Plain>): Mapping {
  return { entries: Object.entries(values).map(([key, value]) => ({ key, value: from(value) })) };
}

export function plain(value: Value): Plain {
  if (isMapping(value)) return Object.fromEntries(value.entries.map((pair) => [pair.key, plain(pair.value)]));
  return isList(value) ? value.items.map(plain) : textOf(value);
}
