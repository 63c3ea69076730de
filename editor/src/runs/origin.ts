import type { Schemas } from "../api/types";

type Origin = Schemas["JobOrigin"];

/** The step that started a job, and the place of the row for which it did. */
export function placeInWords({ step, where }: Origin): string {
  return where ? `Step ${step}, for ${where}` : `Step ${step}`;
}

/** The fields of a job's row that its settings use. */
export function rowInWords({ values }: Origin): string {
  return Object.entries(values)
    .map(([name, value]) => `${name}: ${value ?? "nil"}`)
    .join(", ");
}
