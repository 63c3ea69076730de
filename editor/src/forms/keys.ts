/** How a flow spells sort keys and pairs of keys. */

import { asText, entries, isMapping, items, sole, textOf, type Value } from "../model/tree";
import { isText } from "./values";

export interface SortKey {
  name: string;
  isDescending: boolean;
  isNilFirst: boolean;
}

/** Two names. One that is empty is the same as the other. */
export type NamePair = [string, string];

/** A field's own name may end in ` desc`. */
export function sortKeyOf(text: string, fields: readonly string[]): SortKey {
  const found = fields.includes(text) ? null : /^(.*?)(?: (asc|desc))?(?: nil (first|last))?$/is.exec(text);
  const [, name = text, direction = "", nil = ""] = found ?? [];
  return { name, isDescending: direction.toLowerCase() === "desc", isNilFirst: nil.toLowerCase() === "first" };
}

export function sortKeyText({ name, isDescending, isNilFirst }: SortKey): string {
  return name && [name, isDescending && "desc", isNilFirst && "nil first"].filter(Boolean).join(" ");
}

/** Undefined if the value holds anything but names, such as a formula. */
export function pairsOf(value: Value): NamePair[] | undefined {
  if (!isMapping(value)) {
    return items(value).every(isText) ? items(value).map((item) => [textOf(item), textOf(item)]) : undefined;
  }
  const isComputed = sole(value, "formula") !== undefined || sole(value, "secret") !== undefined;
  if (isComputed || !entries(value).every((pair) => isText(pair.value))) return undefined;
  return entries(value).map((pair) => [pair.key, textOf(pair.value)]);
}

export function completed([key, other]: NamePair): NamePair {
  return [key || other, other || key];
}

/** A list if each pair has one name, and else a mapping. A pair that is empty, or repeats a key, is left out. */
export function pairsValue(pairs: readonly NamePair[]): Value {
  const all = pairs.map(completed);
  const kept = all.filter(([key], at) => key && all.findIndex(([each]) => each === key) === at);
  if (!kept.length) return undefined;
  if (kept.every(([key, other]) => key === other)) return { items: kept.map(([key]) => asText(key)) };
  return { entries: kept.map(([key, other]) => ({ key, value: asText(other) })) };
}
