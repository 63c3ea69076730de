/** What a picker offers for a setting that names fields, columns or sheets. */

import { type ComboboxItem, type ComboboxParsedItem, type OptionsFilter, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { use, useState } from "react";
import { useMay } from "../access/rights";
import { api, body } from "../api/client";
import type { Column, Schemas, Shape } from "../api/types";
import { literally } from "../model/paths";
import { get, textOf } from "../model/tree";
import { told } from "../ui/wording";
import { FormScope, ownFlow, type Scope } from "./scope";

type Names = Schemas["Names"];

export interface Candidate {
  /** As it is written in a flow. */
  name: string;
  /** Such as its type. */
  detail: string;
}

const MOST_SHOWN = 200;
const FRESH_FOR = 10_000;

function candidateOf({ name, type }: Column): Candidate {
  return { name: literally(name), detail: type };
}

/** The fields at some gates. Those that only some of the gates have come last, and say so. */
export function fieldsAt({ fields, inputs }: Pick<Scope, "fields" | "inputs">, gates: readonly string[]): Candidate[] {
  if (!gates.length) return fields.map(candidateOf);
  const known = gates.filter((gate) => inputs?.has(gate));
  const all = known.flatMap((gate) => inputs?.get(gate)?.map((field) => ({ ...candidateOf(field), gate })) ?? []);
  const [shared, others]: [Candidate[], Candidate[]] = [[], []];
  for (const [name, found] of Map.groupBy(all, (each) => each.name)) {
    const detail = [...new Set(found.map((each) => each.detail))].join(" or ");
    if (found.length === known.length) shared.push({ name, detail });
    else others.push({ name, detail: `${detail}, only in ${found.map(({ gate }) => gate).join(" and ")}` });
  }
  return [...shared, ...others];
}

async function fetched(what: Names["what"], where: string[], scope: Scope): Promise<Candidate[]> {
  if (what === "sheet") {
    const sheets = await body(api.POST("/api/drafts/sheets", { body: { ...ownFlow(scope), path: where[0] ?? "" } }));
    return sheets.map(({ name, is_hidden }) => ({ name: literally(name), detail: is_hidden ? "hidden" : "" }));
  }
  const [service = "", schema = "", table = ""] = where;
  const request = { ...scope.flowRequest, service, schema_name: schema || null, table };
  return (await body(api.POST("/api/drafts/columns", { body: request }))).map(candidateOf);
}

/** A shape's candidates, or a note on why it has none. The server is asked only while `isWanted`. */
export function useCandidates(shape: Shape | null | undefined, isWanted = false) {
  const scope = use(FormScope);
  const names = shape?.names;
  const isRemote = names?.what === "sheet" || names?.what === "column";
  const where = isRemote ? names.of.map((setting) => textOf(get(scope.settings, setting))) : [];
  // Only a table's schema, which is in the middle, may be left out.
  const canAsk = useMay().readData && Boolean(scope.flowRequest && where[0] && where.at(-1));
  const { data, error, isFetching } = useQuery({
    queryKey: ["candidates", scope.flow, names?.what, where],
    queryFn: () => (names ? fetched(names.what, where, scope) : []),
    enabled: canAsk && isWanted,
    staleTime: FRESH_FOR,
    retry: false,
  });
  if (isRemote) return { candidates: data ?? [], note: isFetching ? "Loading…" : error && told(error.message) };
  if (names && names.what !== "table")
    return { candidates: fieldsAt(scope, names.of), note: "The input's fields are not known yet. Type a name." };
  return { candidates: shape?.options.map((name) => ({ name, detail: "" })) ?? [] };
}

/** The props that make an `Autocomplete` or a `TagsInput` list a shape's candidates, but for those in `leftOut`. */
export function usePicking(shape: Shape | null | undefined, leftOut: readonly string[] = []) {
  const [hasFocus, setFocus] = useState(false);
  const { candidates, note } = useCandidates(shape, hasFocus);
  const details = new Map(candidates.map(({ name, detail }) => [name, detail]));
  const filter: OptionsFilter = ({ options, search }): ComboboxParsedItem[] => {
    if (!details.size) return note && !search ? [{ value: "", label: note, disabled: true }] : [];
    // Once a whole name is there, the list is for choosing another.
    const sought = details.has(search) ? "" : search.trim().toLowerCase();
    const place = ({ value }: ComboboxItem) => value.toLowerCase().indexOf(sought);
    const found = (options as ComboboxItem[]).filter((option) => place(option) >= 0);
    return found.sort((a, b) => Math.sign(place(a)) - Math.sign(place(b))).slice(0, MOST_SHOWN);
  };
  const hidden = new Set(leftOut);
  const props = {
    data: [...details.keys()].filter((name) => !hidden.has(name)),
    filter,
    renderOption: ({ option }: { option: { value: string } }) =>
      option.value ? (
        <>
          <Text span inherit truncate className="fill">
            {option.value}
          </Text>{" "}
          <span className="candidate-detail">{details.get(option.value)}</span>
        </>
      ) : (
        note
      ),
    comboboxProps: { shadow: "md", offset: 4 },
    classNames: { option: "candidate" },
    onFocus: () => setFocus(true),
    onBlur: () => setFocus(false),
  };
  return { props, details };
}
