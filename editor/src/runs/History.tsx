import { Anchor, Button, Checkbox, Group, Select, Table, Text, Title } from "@mantine/core";
import { IconHistory } from "@tabler/icons-react";
import { keepPreviousData, useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { create } from "zustand";
import { api, body } from "../api/client";
import { flowsQuery } from "../api/queries";
import type { RunReport, Schemas } from "../api/types";
import { linkTo } from "../shell/tabs";
import { ANY_DAY, DateRange, type Days, timesOf } from "../ui/DateRange";
import { Empty, Loading } from "../ui/Empty";
import { Failure } from "../ui/Failure";
import { duration, moment } from "../ui/wording";
import { placeInWords, rowInWords } from "./origin";
import { Status, STATUSES } from "./Status";

interface Filter {
  flow?: string;
  status?: RunReport["status"];
  /** For the jobs of that run. */
  parent_id?: number;
  /** Unless false, the runs that other runs started are listed too. */
  with_children?: boolean;
  since?: string;
  until?: string;
}

const PAGE = 50;

export function useRuns(filter: Filter) {
  return useInfiniteQuery({
    queryKey: ["runs", filter],
    queryFn: ({ pageParam: before }) =>
      body(api.GET("/api/runs", { params: { query: { with_children: true, ...filter, before, limit: PAGE } } })),
    initialPageParam: undefined as number | undefined,
    getNextPageParam: (page) => page[PAGE - 1]?.run_id,
    refetchInterval: 2000,
    placeholderData: keepPreviousData,
  });
}

function TwoLines({ first, second }: { first: string; second: string | null }) {
  return (
    <>
      <Text size="xs" truncate title={first}>
        {first}
      </Text>
      <Text fz={12} c="dimmed" truncate title={second ?? undefined}>
        {second}
      </Text>
    </>
  );
}

/** A job's row: its values above its place, or only the place. */
function Origin({ origin }: Pick<Schemas["ListedRun"], "origin">) {
  if (!origin) return null;
  const [row, place] = [rowInWords(origin), placeInWords(origin)];
  return <TwoLines first={row || place} second={row && place} />;
}

export function History({ isFiltered, ...filter }: Filter & { isFiltered?: boolean }) {
  const { data, error, hasNextPage, fetchNextPage, isFetchingNextPage } = useRuns(filter);
  const runs = data?.pages.flat();
  if (!runs) return error ? <Failure error={error} m="xs" /> : <Loading />;
  if (!runs.length && isFiltered) return <Empty icon={IconHistory} title="No runs match" />;
  if (!runs.length)
    return (
      <Empty
        icon={IconHistory}
        title="No runs"
        text="Each run is kept here with its counts, its rows, its log, and the flow as it was."
      />
    );
  const hasRows = runs.some(({ origin }) => origin);
  return (
    <div className="column scrolls" style={{ display: "block" }}>
      <Table
        miw={hasRows ? 940 : 780}
        highlightOnHover
        stickyHeader
        layout="fixed"
        horizontalSpacing="sm"
        className="number"
        aria-label="Runs"
      >
        <Table.Thead>
          <Table.Tr>
            <Table.Th w={90}>Run</Table.Th>
            <Table.Th w={110}>Status</Table.Th>
            <Table.Th>Flow</Table.Th>
            {hasRows && <Table.Th>Started for</Table.Th>}
            <Table.Th w={190}>Started</Table.Th>
            <Table.Th w={100}>Took</Table.Th>
            <Table.Th w={120}>By</Table.Th>
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {runs.map((run) => (
            <Table.Tr key={run.run_id}>
              <Table.Td>
                <Anchor href={linkTo("run", run.run_id)} size="xs" fw={600}>
                  Run {run.run_id}
                </Anchor>
              </Table.Td>
              <Table.Td>
                <Status status={run.status} />
              </Table.Td>
              <Table.Td>
                <TwoLines first={run.flow} second={run.error_message} />
              </Table.Td>
              {hasRows && (
                <Table.Td>
                  <Origin origin={run.origin} />
                </Table.Td>
              )}
              <Table.Td>{moment(run.start_time)}</Table.Td>
              <Table.Td>{run.duration_ms !== null && duration(run.duration_ms)}</Table.Td>
              <Table.Td c="dimmed">
                {run.parent_id && !filter.parent_id ? (
                  <Anchor href={linkTo("run", run.parent_id)} size="xs">
                    run {run.parent_id}
                  </Anchor>
                ) : (
                  (run.started_by ?? (run.parent_id ? "this run" : "command line"))
                )}
              </Table.Td>
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
      {hasNextPage && (
        <Button variant="subtle" m="xs" loading={isFetchingNextPage} onClick={() => void fetchNextPage()}>
          Show older ones
        </Button>
      )}
    </div>
  );
}

/** The page's filters, which stay while a run is looked at in another tab. */
const useFilters = create<Filter & { days: Days }>(() => ({ with_children: true, days: ANY_DAY }));

export function HistoryPage() {
  const flows = useQuery(flowsQuery).data ?? [];
  const { days, ...filter } = useFilters();
  const isFiltered = Boolean(filter.flow ?? filter.status) || Boolean(days.first || days.last);
  const statuses = Object.entries(STATUSES).map(([value, [label]]) => ({ value: value as RunReport["status"], label }));
  const clearing = { clearable: true, clearButtonProps: { "aria-label": "Show all" } };
  return (
    <div className="page column" style={{ width: "100%" }}>
      <Group mb="sm" gap="xs">
        <Title order={2} size="h4" mr="auto">
          History
        </Title>
        <Select
          {...clearing}
          aria-label="Flow"
          placeholder="Any flow"
          w={240}
          searchable
          data={[...new Set([...flows.map(({ flow }) => flow), ...(filter.flow ? [filter.flow] : [])])]}
          value={filter.flow ?? null}
          onChange={(flow) => useFilters.setState({ flow: flow ?? undefined })}
        />
        <Select
          {...clearing}
          aria-label="Status"
          placeholder="Any status"
          w={130}
          data={statuses}
          value={filter.status ?? null}
          onChange={(status) => useFilters.setState({ status: status ?? undefined })}
        />
        <DateRange value={days} onChange={(now) => useFilters.setState({ days: now })} />
        <Checkbox
          label="Include jobs"
          checked={filter.with_children}
          onChange={(event) => useFilters.setState({ with_children: event.target.checked })}
        />
      </Group>
      <div className="fill">
        <History {...filter} {...timesOf(days)} isFiltered={isFiltered} />
      </div>
    </div>
  );
}
