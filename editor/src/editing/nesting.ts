/**
 * A subflow that has been stepped into is checked and previewed with the rows, parameters and services that it is given.
 * The way into it is part of its tab's address, so it outlasts a reload and can be linked to.
 */

import type { CheckResponse } from "../api/types";
import type { Draft } from "../drafts/store";
import { typeOf } from "../model/gates";
import { fromProject } from "../model/paths";
import { entries, get, textOf } from "../model/tree";
import { linkTo } from "../shell/tabs";

/** An outer flow, and its step that leads further in. */
export interface Breadcrumb {
  flow: string;
  step: string;
}

export interface Nest {
  /** From the outermost flow inwards. */
  breadcrumbs: Breadcrumb[];
}

export function linkToFlow(flow: string, breadcrumbs: readonly Breadcrumb[] = []): string {
  const query = breadcrumbs.map((outer) => new URLSearchParams({ in: outer.flow, step: outer.step }).toString());
  return linkTo("flow", flow, query.join("&"));
}

export function openFlow(flow: string, nest?: Nest): void {
  location.hash = linkToFlow(flow, nest?.breadcrumbs);
}

export function breadcrumbsIn(query = ""): Breadcrumb[] {
  const values = new URLSearchParams(query);
  const steps = values.getAll("step");
  return values.getAll("in").map((flow, at) => ({ flow, step: steps[at] ?? "" }));
}

/** The way into the flow as the outer flows are now: a step may have been renamed. Undefined if it is no longer there. */
export function nestOf(flow: string, way: readonly Breadcrumb[], drafts: ReadonlyMap<string, Draft>): Nest | undefined {
  const breadcrumbs = way.flatMap((outer, at) => {
    const [draft, inner] = [drafts.get(outer.flow), way[at + 1]?.flow ?? flow];
    const leading = entries(get(draft?.now.tree, "steps")).filter(
      ({ value }) => typeOf(value) === "subflow" && fromProject(outer.flow, textOf(get(value, "flow"))) === inner,
    );
    const step = leading.find(({ key }) => key === outer.step) ?? leading[0];
    return step && outer.flow !== flow && draft?.conflict !== "deleted" ? [{ flow: outer.flow, step: step.key }] : [];
  });
  return way.length && breadcrumbs.length === way.length ? { breadcrumbs } : undefined;
}

/** What the outermost flow has before the names of this one's steps. */
export function prefixOf(nest: Nest | undefined): string {
  return nest?.breadcrumbs.map(({ step }) => `${step}/`).join("") ?? "";
}

/** The part that is about the subflow, in its own names. */
export function narrowed(checked: CheckResponse, flow: string, prefix: string): CheckResponse {
  if (!prefix) return checked;
  const own = <T>(byName: Record<string, T>) =>
    Object.fromEntries(
      Object.entries(byName).flatMap(([name, value]) =>
        name.startsWith(prefix) ? [[name.slice(prefix.length), value]] : [],
      ),
    );
  const findings = checked.findings
    .filter(({ file, step }) => file === flow || step?.startsWith(prefix))
    .map((each) => (each.step?.startsWith(prefix) ? { ...each, step: each.step.slice(prefix.length) } : each));
  return { findings, gates: own(checked.gates), schemas: own(checked.schemas) };
}
