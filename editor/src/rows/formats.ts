import type { Action } from "../ui/menu";

const FORMATS = { xlsx: "Excel workbook", csv: "CSV, for programs", jsonl: "JSON Lines", parquet: "Parquet" } as const;

export type Format = keyof typeof FORMATS;

/** The items of a Download menu, one for each format. */
export function formatActions(save: (format: Format) => unknown): Action[] {
  return Object.entries(FORMATS).map(([format, label]) => ({ label, run: () => save(format as Format) }));
}
