import { Table } from "@mantine/core";
import type { RunReport } from "../api/types";
import { type RunCall, valueInWords } from "./RerunDialog";

/** The rows of the part "Parameters": a run's sets and, for those who may read data, its parameters and overrides. */
export function parametersOf(run: RunReport, call: RunCall | undefined): string[][] {
  const { parameter_sets: sets = [], parameters = [], overrides = [] } = call ?? {};
  // A run that was refused has only what it was given.
  const values = new Map(parameters.map((each) => [each.name, valueInWords(each)]));
  for (const [name, value] of Object.entries(run.parameters ?? {})) values.set(name, value ?? "nil");
  const data = [
    ...[...values].map(([name, value]) => ["Parameter", name, value]),
    ...overrides.map((each) => ["Setting", each.name, valueInWords(each)]),
  ];
  return [...sets.map((name) => ["Parameter set", name, ""]), ...(run.parameters ? data : [])];
}

export function RunParameters({ rows }: { rows: string[][] }) {
  return (
    <div className="column scrolls run-parameters" tabIndex={0}>
      <Table className="message" horizontalSpacing="sm" data={{ head: ["Kind", "Name", "Value"], body: rows }} />
    </div>
  );
}
