import { entries, get, isMapping, type Mapping, sole, textOf, texts, type Value } from "./tree";

export interface Parameter {
  name: string;
  type: string;
  default: Value;
  description: string;
}

const USE = /(?<!\$)\$\(([^()]+)\)|\bparams(?:\.`([^`]+)`|\.([\p{L}\p{N}_]+)|\[["']([^"']+)["']\])/gu;

export function declaredParameters(flow: Value): Parameter[] {
  return entries(get(flow, "parameters")).map(({ key, value }) => ({
    name: key,
    type: textOf(get(value, "type")),
    default: isMapping(value) && sole(value, "secret") === undefined ? get(value, "default") : (value ?? undefined),
    description: textOf(get(value, "description")),
  }));
}

/** Those that a setting, a formula or code in it names. */
export function parametersNamed(value: Value): Set<string> {
  return new Set(texts(value).flatMap((text) => [...text.matchAll(USE)].map((found) => found.slice(1).join(""))));
}

/** Those that it declares, and those that these steps may reach, by itself or through another's default. */
export function parametersNeeded(flow: Mapping, steps: Value): Parameter[] {
  const declared = declaredParameters(flow);
  const names = parametersNamed(steps);
  for (const name of names) for (const more of parametersNamed(get(flow, "parameters", name))) names.add(more);
  return declared.filter(({ name }) => names.has(name));
}

/** How a formula spells a member of `in` or `params`. */
export function reference(space: string, name: string): string {
  return /^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) ? `${space}.${name}` : `${space}.\`${name}\``;
}
