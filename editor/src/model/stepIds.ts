/**
 * Ids that follow a flow's steps through renames, so that a save can tell the server which saved step each one is.
 *
 * A step's id is its name until it is renamed. Each version of a draft has its own ids, so undo needs no special care.
 */

import { entries, get, type Mapping } from "./tree";

/** The id of each step whose id is not its name. A step in a subflow is named `OUTER/INNER`. */
export type StepIds = readonly (readonly [name: string, id: string])[];

/** Each new name by the old one. The name of a subflow's step also stands for the steps inside it. */
export type Renames = ReadonlyMap<string, string>;

/** No step can have a name that starts with this. */
const UNNAMED = "#";

function idOf(ids: ReadonlyMap<string, string>, name: string): string {
  const at = name.lastIndexOf("/");
  return ids.get(name) ?? (at < 0 ? name : idOf(ids, name.slice(0, at)) + name.slice(at));
}

export function renamedStep(renames: Renames, name: string): string {
  return idOf(renames, name);
}

/** The ids after steps are renamed, all at once. A step that later takes a name that was given up is a new one. */
export function withRenames(ids: StepIds = [], renames: Renames): StepIds {
  const [before, after] = [new Map(ids), new Map<string, string>()];
  const isAffected = (name: string, among: Iterable<string>) =>
    [...among].some((each) => name === each || name.startsWith(`${each}/`));
  for (const from of renames.keys()) after.set(from, UNNAMED + String(Math.random()));
  for (const [name, id] of before) if (!isAffected(name, [...renames.keys(), ...renames.values()])) after.set(name, id);
  for (const name of [...before.keys(), ...renames.keys()])
    if (isAffected(name, renames.keys())) after.set(renamedStep(renames, name), idOf(before, name));
  return [...after];
}

/** The names that differ between two versions of a flow. It may include steps that one of them does not have. */
export function renamesBetween(before: StepIds = [], after: StepIds = []): Renames {
  const [old, now] = [new Map(before), new Map(after)];
  const nameIn = (ids: ReadonlyMap<string, string>, id: string) => {
    const name = idOf(new Map([...ids].map(([key, value]) => [value, key])), id);
    return idOf(ids, name) === id && !name.startsWith(UNNAMED) ? name : undefined;
  };
  const pairs = [...old.values(), ...now.values()].map((id) => [nameIn(old, id), nameIn(now, id)] as const);
  return new Map(pairs.flatMap(([from, to]) => (from && to && from !== to ? [[from, to]] : [])));
}

/** The renames that were typed into the text: each step that is gone, and has the very settings of one new step. */
export function typedRenames(before: Mapping, after: Mapping): Renames {
  const only = (flow: Mapping, other: Mapping) => {
    const names = new Set(entries(get(other, "steps")).map(({ key }) => key));
    const own = entries(get(flow, "steps")).filter(({ key }) => !names.has(key));
    const bySettings = new Map<string, string[]>();
    for (const { key, value } of own) {
      const settings = JSON.stringify(value);
      bySettings.set(settings, [...(bySettings.get(settings) ?? []), key]);
    }
    return bySettings;
  };
  const added = only(after, before);
  return new Map(
    [...only(before, after)].flatMap(([settings, [from, ...alike]]) => {
      const [to, ...others] = added.get(settings) ?? [];
      return from && to && !alike.length && !others.length ? [[from, to]] : [];
    }),
  );
}
