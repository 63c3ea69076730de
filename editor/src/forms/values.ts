/** Between what a widget shows and what a flow holds. */

import { isMap, isScalar, isSeq, parseDocument } from "yaml";
import type { SettingHelp, Shape } from "../api/types";
import { reference } from "../model/parameters";
import { asText, entries, isList, isMapping, mapping, sole, textOf, type Tree, type Value } from "../model/tree";

const WITHOUT_QUOTES: Shape["kind"][] = [
  "whole number",
  "number",
  "boolean",
  "duration",
  "size",
  "rate",
  "count or percentage",
];
const NIL = /^(null|Null|NULL|~|)$/;
const LITERAL = /^(?:true|false|-?(?:0|[1-9]\d*)(?:\.\d+)?)$/;

export function plainShape(kind: Shape["kind"], members: Shape[] = [], sees_row = false): Shape {
  return {
    kind,
    members,
    options: [],
    key: null,
    names: null,
    settings: [],
    shorthand: null,
    is_written: false,
    sees_row,
  };
}

/** Whether a value is one that a line of text can show. */
export function isText(value: Value): boolean {
  return value != null && !isList(value) && !isMapping(value);
}

export function isSingle({ kind }: Shape): boolean {
  return kind !== "list" && kind !== "mapping" && kind !== "record";
}

/** The forms to choose among. A formula is one only where nothing plainer can stand. Any value may be nested. */
export function formsOf(shapes: readonly Shape[]): Shape[] {
  const singles = shapes.filter(isSingle);
  const single = singles.find(({ kind }) => kind !== "formula") ?? singles[0];
  const others = shapes.filter((shape) => !isSingle(shape));
  if (single?.kind === "value") return [single, plainShape("list", [single]), plainShape("mapping", [single])];
  return single ? [single, ...others] : others;
}

/** Undefined if none of them can show it. */
export function formFor(value: Tree, forms: readonly Shape[]): Shape | undefined {
  const of = (...kinds: Shape["kind"][]) => forms.find(({ kind }) => kinds.includes(kind));
  if (isList(value)) return of("list");
  if (isMapping(value)) return of("mapping", "record");
  return forms.find(isSingle) ?? of("list") ?? forms.find(({ shorthand }) => shorthand);
}

function inYaml(value: Tree): string {
  const word = (text: string) => (/^[\w.$(/-][^,:#[\]{}]*$/.test(text) ? text : JSON.stringify(text));
  if (isMapping(value))
    return `{${value.entries.map((pair) => `${word(pair.key)}: ${inYaml(pair.value)}`).join(", ")}}`;
  if (isList(value)) return `[${value.items.map(inYaml).join(", ")}]`;
  return value === null ? "null" : typeof value === "string" ? word(value) : JSON.stringify(value.quoted);
}

function fromYaml(node: unknown): Tree {
  if (isMap(node))
    return { entries: node.items.map((pair) => ({ key: textOf(fromYaml(pair.key)), value: fromYaml(pair.value) })) };
  if (isSeq(node)) return { items: node.items.map(fromYaml) };
  if (!isScalar<string>(node)) return null;
  return node.type !== "PLAIN" ? { quoted: node.value } : NIL.test(node.value) ? null : node.value;
}

/** A value of any type is typed as in YAML: text that would be read as anything else goes in quotes. */
export function shownAs(value: Value, kind: Shape["kind"]): string {
  if (isMapping(value) || isList(value)) return inYaml(value);
  const text = textOf(value);
  const needsQuotes = kind === "value" && typeof value === "object" && value && typeof asText(text) === "object";
  return needsQuotes ? JSON.stringify(text) : text;
}

export function typedAs(text: string, kind: Shape["kind"]): Value {
  if (!text) return undefined;
  if (kind !== "value") return WITHOUT_QUOTES.includes(kind) ? text : asText(text);
  const parsed = /^\s*[{["']/.test(text) ? parseDocument(text, { schema: "failsafe" }) : undefined;
  if (parsed && !parsed.errors.length && !parsed.warnings.length) return fromYaml(parsed.contents);
  return NIL.test(text) ? null : text;
}

/** The line end that closes a block is not shown. */
export function codeOf(value: Value): string {
  return textOf(value).replace(/\n$/, "");
}

export function asCode(text: string): Tree {
  return text.includes("\n") ? { quoted: `${text}\n` } : LITERAL.test(text) ? text : asText(text);
}

/** A formula that gives the same. */
export function asFormula(value: Value, kind: Shape["kind"]): string {
  if (isList(value)) return `[${value.items.map((item) => asFormula(item, "text")).join(", ")}]`;
  const text = textOf(value);
  const isBare = (kind === "value" && typeof value === "string") || WITHOUT_QUOTES.includes(kind);
  if (!text || (isBare && LITERAL.test(text))) return text;
  const parts = text.split(/(?<!\$)\$\(([^()]+)\)/);
  const literal = (part: string) => JSON.stringify(part.replaceAll("$$(", "$(")).replaceAll("#{", "\\#{");
  return parts.flatMap((part, at) => (at % 2 ? [reference("params", part)] : part ? [literal(part)] : [])).join(" .. ");
}

/** A record may be written as the value of one of its settings. */
export function spelledOut(value: Value, { shorthand }: Shape): Value {
  const isShort = shorthand && value != null && (!isMapping(value) || sole(value, "secret") !== undefined);
  return isShort ? mapping({ [shorthand]: value }) : value;
}

export function shortened(record: Value, { shorthand }: Shape): Value {
  const only = shorthand ? sole(record, shorthand) : undefined;
  return only != null && !isMapping(only) ? only : entries(record).length ? record : undefined;
}

export function defaultOf(setting: SettingHelp): string | undefined {
  return setting.default?.startsWith('"') ? (JSON.parse(setting.default) as string) : (setting.default ?? undefined);
}
