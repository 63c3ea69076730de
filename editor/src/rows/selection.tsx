/** A column of checkboxes for the grid. Whoever shows the grid keeps the selection, so it outlasts a reload of the rows. */

import { Checkbox } from "@mantine/core";
import type { CellKeyDownEvent, ColDef, FullWidthCellKeyDownEvent, GridApi } from "ag-grid-community";
import type { CustomCellRendererProps } from "ag-grid-react";
import { createContext, use, useRef } from "react";
import type { Page } from "../api/types";

type Row = Page["rows"][number];

export interface Selection {
  has: (row: Row) => boolean;
  onChange: (rows: Row[], isSelected: boolean) => void;
}

export const GridSelection = createContext<ReturnType<typeof useGridSelection>>(undefined);

/** A click or Space toggles a row. With Shift, that includes the loaded rows back to the last one toggled. */
export function useGridSelection(selection: Selection | undefined) {
  const anchor = useRef<number>(undefined);
  if (!selection) return undefined;
  const toggle = (grid: GridApi<Row>, row: Row, at: number, isRange: boolean) => {
    const from = isRange ? (anchor.current ?? at) : at;
    const places = Array.from({ length: Math.abs(at - from) + 1 }, (_, step) => Math.min(at, from) + step);
    const rows = new Map<number | null, Row | undefined>();
    grid.forEachNode(({ rowIndex, data }) => rows.set(rowIndex, data));
    anchor.current = at;
    const loaded = places.map((place) => rows.get(place)).filter((each) => each !== undefined);
    selection.onChange(loaded, !selection.has(row));
  };
  const onKey = ({ api, data, rowIndex, event }: CellKeyDownEvent<Row> | FullWidthCellKeyDownEvent<Row>) => {
    if (!(event instanceof KeyboardEvent) || event.key !== " " || !data || rowIndex === null) return;
    toggle(api, data, rowIndex, event.shiftKey);
  };
  return { has: selection.has, toggle, onKey };
}

function Box({ api, data, node: { rowIndex } }: CustomCellRendererProps<Row>) {
  const selection = use(GridSelection);
  if (!selection || !data || rowIndex === null) return null;
  return (
    <Checkbox
      size="xs"
      mt={4}
      tabIndex={-1}
      aria-label={`Select row ${String(rowIndex + 1)}`}
      checked={selection.has(data)}
      readOnly
      // The cell keeps the focus, so that Space toggles the row once.
      onFocus={(event) => event.target.closest<HTMLElement>(".ag-cell")?.focus()}
      onClick={(event) => selection.toggle(api, data, rowIndex, event.shiftKey)}
    />
  );
}

export const SELECTION_COLUMN: ColDef<Row> = {
  colId: "selection",
  headerName: "Selected",
  headerClass: "grid-unlabelled",
  width: 38,
  minWidth: 38,
  pinned: "left",
  sortable: false,
  resizable: false,
  cellRenderer: Box,
};
