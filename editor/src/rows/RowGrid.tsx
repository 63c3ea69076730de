import {
  CellStyleModule,
  type ColDef,
  type IDatasource,
  InfiniteRowModelModule,
  ModuleRegistry,
  RowApiModule,
  themeQuartz,
} from "ag-grid-community";
import { AgGridReact } from "ag-grid-react";
import { useEffect, useMemo, useRef, useState } from "react";
import type { Column, Page } from "../api/types";
import { complain } from "../ui/dialogs";
import { number } from "../ui/wording";
import { GridSelection, type Selection, SELECTION_COLUMN, useGridSelection } from "./selection";
import "./rows.css";

export interface Order {
  sort?: string;
  descending?: boolean;
}

export type Pages = (offset: number, limit: number, order: Order) => Promise<Page>;

type Row = Page["rows"][number];

export interface GridProps {
  label: string;
  /** The page that has been asked for already, in no order. */
  first: Page;
  pages?: Pages;
  /** Unless set, it cannot be sorted. */
  onOrder?: (order: Order) => void;
  /** Unless set, no row can be selected. */
  selection?: Selection;
  /** Columns that say more about each row, before its fields. The list must keep its identity between renders. */
  leading?: { name: string; textOf: (row: Row) => string }[];
}

ModuleRegistry.registerModules([InfiniteRowModelModule, CellStyleModule, RowApiModule]);

const BLOCK = 200;
const LONGEST_SHOWN = 1000;

const theme = themeQuartz.withParams({
  backgroundColor: "var(--mantine-color-body)",
  foregroundColor: "var(--mantine-color-text)",
  headerBackgroundColor: "var(--ground)",
  borderColor: "var(--line)",
  accentColor: "var(--accent)",
  browserColorScheme: "inherit",
  fontFamily: "inherit",
  fontSize: 13,
  headerFontWeight: 600,
  cellHorizontalPadding: 10,
  columnBorder: true,
  wrapperBorder: false,
  wrapperBorderRadius: 0,
});

function cellOf(row: Row | undefined, name: string): string | null | undefined {
  return row && (Object.hasOwn(row, name) ? (row[name] as string | null) : null);
}

function Heading({ name, type }: Column) {
  return (
    <>
      {name} <span className="grid-type">{type}</span>
    </>
  );
}

function columnOf(field: Column, at: number, sample: Row[], isSortable: boolean): ColDef<Row, string | null> {
  const lengths = sample.map((row) => cellOf(row, field.name)?.length ?? 0);
  const longest = Math.max(field.name.length + field.type.length + 3, ...lengths);
  return {
    colId: String(at),
    headerName: field.name,
    headerComponentParams: { innerHeaderComponent: () => <Heading {...field} /> },
    initialWidth: Math.min(460, 30 + longest * (/^(string|binary)/.test(field.type) ? 7.6 : 8.6)),
    sortable: isSortable,
    valueGetter: ({ data }) => cellOf(data, field.name),
    valueFormatter: ({ value }) =>
      value === null ? "nil" : (value?.slice(0, LONGEST_SHOWN).replace(/\r\n?|\n/g, "↵") ?? ""),
    cellClassRules: { "grid-nil": ({ value }) => value === null },
    cellClass: /^(long|double|decimal)/.test(field.type) ? "grid-number" : undefined,
  };
}

/** A page may have fewer rows than were asked for, if they are large. */
async function block(pages: Pages, start: number, end: number, order: Order): Promise<Page> {
  const page = await pages(start, end - start, order);
  const next = start + page.rows.length;
  if (!page.rows.length || next >= Math.min(end, page.total)) return page;
  return { ...page, rows: [...page.rows, ...(await block(pages, next, end, order)).rows] };
}

/** Only the rows in view are in the page, and only those near them are in memory. */
export default function RowGrid({ label, first, pages, onOrder, selection, leading }: GridProps) {
  const [later, setLater] = useState<Column[]>([]);
  const fields = useMemo(
    () => [...new Map([...first.fields, ...later].map((each) => [each.name, each])).values()],
    [first, later],
  );
  const known = useRef(fields);
  useEffect(() => void (known.current = fields));
  const isSortable = Boolean(onOrder);
  const selecting = useGridSelection(selection);
  const isSelectable = Boolean(selection);
  const columns = useMemo(
    (): ColDef<Row>[] => [
      ...(isSelectable ? [SELECTION_COLUMN] : []),
      {
        colId: "number",
        headerName: "#",
        width: 26 + 8 * number(first.total).length,
        minWidth: 30,
        pinned: "left",
        sortable: false,
        resizable: false,
        cellClass: "grid-number grid-place",
        valueGetter: ({ node }) => number((node?.rowIndex ?? 0) + 1),
      },
      ...(leading ?? []).map(({ name, textOf }): ColDef<Row> => ({
        colId: name,
        headerName: name,
        initialWidth: Math.min(360, 30 + 7 * Math.max(name.length, ...first.rows.map((row) => textOf(row).length))),
        sortable: false,
        cellClass: "grid-place",
        valueGetter: ({ data }) => data && textOf(data),
      })),
      ...fields.map((field, at) => columnOf(field, at, first.rows, isSortable)),
    ],
    [fields, first, isSortable, isSelectable, leading],
  );
  const source = useMemo(
    (): IDatasource => ({
      getRows(request) {
        const {
          startRow,
          endRow,
          sortModel: [sorted],
        } = request;
        const order = sorted
          ? { sort: known.current[Number(sorted.colId)]?.name, descending: sorted.sort === "desc" }
          : {};
        onOrder?.(order);
        if (!pages || (!sorted && first.rows.length >= Math.min(endRow, first.total))) {
          return request.successCallback(first.rows.slice(startRow, endRow), first.total);
        }
        block(pages, startRow, endRow, order).then(
          (page) => {
            // Rows from several files may differ in their fields.
            if (page.fields.some(({ name }) => !known.current.some((each) => each.name === name)))
              setLater((old) => [...old, ...page.fields]);
            request.successCallback(page.rows, page.total);
          },
          (error: unknown) => {
            complain(error);
            request.failCallback();
          },
        );
      },
    }),
    [first, pages, onOrder],
  );
  return (
    <div className="grid" role="region" aria-label={label}>
      <GridSelection value={selecting}>
        <AgGridReact<Row>
          theme={theme}
          rowModelType="infinite"
          datasource={source}
          columnDefs={columns}
          cacheBlockSize={BLOCK}
          maxBlocksInCache={30}
          blockLoadDebounceMillis={40}
          rowHeight={27}
          headerHeight={30}
          suppressMultiSort
          suppressMovableColumns
          enableCellTextSelection
          ensureDomOrder
          animateRows={false}
          tabToNextCell={() => false}
          tabToNextHeader={() => false}
          onCellKeyDown={selecting?.onKey}
        />
      </GridSelection>
    </div>
  );
}
