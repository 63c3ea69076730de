import { Anchor, Badge, Group, Pagination, Table, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, body } from "../api/client";
import type { FlowEntry } from "../api/types";
import { FLOW_ENDING } from "../model/paths";
import { Status } from "../runs/Status";
import { linkTo } from "../shell/tabs";
import { NextRun } from "./NextRun";
import { useProblems } from "./problems";
import { ChartLegend, RunChart } from "./RunChart";

const PAGE = 50;

function useRecentRuns(flows: string[]) {
  return useQuery({
    queryKey: ["recent runs", flows],
    queryFn: () => body(api.POST("/api/recent-runs", { body: { flows } })),
    placeholderData: keepPreviousData,
    refetchInterval: 4000,
  }).data;
}

/** Flows, a page at a time, each with when it runs and how its recent runs went. */
export function FlowTable({ flows }: { flows: FlowEntry[] }) {
  const [wantedPage, setPage] = useState(1);
  const pages = Math.ceil(flows.length / PAGE);
  const page = Math.min(wantedPage, pages);
  const shown = flows.slice((page - 1) * PAGE, page * PAGE);
  const recent = useRecentRuns(shown.map(({ flow }) => flow));
  const problems = useProblems().data;
  const row = (each: FlowEntry) => {
    const own = recent?.[each.flow];
    return (
      <Table.Tr key={each.flow} h={50}>
        <Table.Td>
          <Anchor href={linkTo("flow", each.flow)} size="xs" fw={600}>
            {each.flow.replace(FLOW_ENDING, "")}
          </Anchor>
          <Text fz={12} lineClamp={1} c={each.fault ? "var(--bad)" : "dimmed"} title={each.fault ?? each.description}>
            {each.fault ?? [each.name, each.description].filter(Boolean).join(" · ")}
          </Text>
        </Table.Td>
        <Table.Td>
          {each.is_disabled ? (
            <Badge color="gray">Disabled</Badge>
          ) : each.next_run ? (
            <NextRun listed={each} problems={problems} />
          ) : (
            <Text span inherit c="dimmed">
              {each.is_always_on ? "Always on" : "By hand"}
            </Text>
          )}
        </Table.Td>
        <Table.Td py={0}>{own && <RunChart flow={each.flow} recent={own} />}</Table.Td>
        <Table.Td>
          {each.last_status && (
            <a href={linkTo("run", each.last_run_id ?? "")} className="plain">
              <Status status={each.last_status} />
            </a>
          )}
        </Table.Td>
      </Table.Tr>
    );
  };
  return (
    <>
      <Table highlightOnHover layout="fixed" className="flow-table" aria-label="Flows">
        <Table.Thead>
          <Table.Tr>
            <Table.Th>Flow</Table.Th>
            <Table.Th>Runs</Table.Th>
            <Table.Th>
              Recent runs <ChartLegend />
            </Table.Th>
            <Table.Th>Last run</Table.Th>
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>{shown.map(row)}</Table.Tbody>
      </Table>
      {pages > 1 && (
        <Group justify="center" mt="sm">
          <Pagination
            size="sm"
            total={pages}
            value={page}
            onChange={setPage}
            withControls={false}
            getItemProps={(number) => ({ "aria-label": `Page ${String(number)}` })}
          />
        </Group>
      )}
    </>
  );
}
