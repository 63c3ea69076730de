/** The rows that wait in a queue, and where each came from. */

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useCallback, useMemo } from "react";
import { api, body } from "../api/client";
import type { Page, Queue, Schemas } from "../api/types";
import { FIRST_PAGE } from "../rows/Rows";
import { number } from "../ui/wording";

export type Row = Page["rows"][number];
export type Details = Schemas["RowDetails"];

/** The details are kept apart from each row's fields, which may have any name. */
const details = new WeakMap<Row, Details | undefined>();

export function detailsOf(row: Row): Details | undefined {
  return details.get(row);
}

export function sourceOf(row: Row): string {
  const { file, line } = detailsOf(row) ?? {};
  return [file, line && `line ${number(line)}`].filter(Boolean).join(", ");
}

/** The first page of a queue, which is loaded again when the queue changes, and a way to get its other pages. */
export function useQueueRows(flow: string, { queue, rows, oldest, newest }: Queue, enabled: boolean) {
  const pages = useCallback(
    async (offset: number, limit: number) => {
      const query = { queue, offset, limit, as_text: true };
      const page = await body(api.GET("/api/queues/{flow}", { params: { path: { flow }, query } }));
      page.rows.forEach((row, at) => details.set(row, page.details[at]));
      return page;
    },
    [flow, queue],
  );
  const { data: first, error } = useQuery({
    queryKey: ["waiting", flow, queue, rows, oldest, newest],
    queryFn: () => pages(0, FIRST_PAGE),
    placeholderData: keepPreviousData,
    structuralSharing: false,
    gcTime: 0,
    enabled,
  });
  const hasSources = first?.details.some(({ file }) => file);
  const leading = useMemo(() => (hasSources ? [{ name: "Source", textOf: sourceOf }] : []), [hasSources]);
  return { first, error, pages, leading };
}
