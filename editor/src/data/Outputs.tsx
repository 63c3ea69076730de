import { Button, Group, Table, Text, VisuallyHidden } from "@mantine/core";
import { IconDownload, IconEye, IconFile, IconTable } from "@tabler/icons-react";
import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { api, body } from "../api/client";
import type { RunReport, Schemas } from "../api/types";
import { ActButton } from "../ui/ActButton";
import { Failure } from "../ui/Failure";
import { downloadFrom } from "../ui/files";
import { counted, number, size } from "../ui/wording";
import { showPreview } from "./FilePreview";

type Output = Schemas["OutputReport"];

const PAGE = 100;
const STATES = {
  changed: "Changed since this run",
  removed: "Moved or deleted since this run",
  appended: "Appended to, so not this run's alone",
  forbidden: "Not open to you",
};

/** What a run has written so far. `total` is 0 until that is known. */
export function useOutputs({ run_id, status }: RunReport) {
  const query = useInfiniteQuery({
    queryKey: ["outputs", run_id, status],
    queryFn: ({ pageParam: offset }) =>
      body(api.GET("/api/runs/{run_id}/outputs", { params: { path: { run_id }, query: { offset, limit: PAGE } } })),
    initialPageParam: 0,
    getNextPageParam: ({ total }, _, offset) => (offset + PAGE < total ? offset + PAGE : undefined),
    placeholderData: keepPreviousData,
    refetchInterval: status === "RUNNING" && 2000,
  });
  return { query, total: query.data?.pages[0]?.total ?? 0 };
}

/** The files and tables that a run has written, with a preview and a download of each file. */
export function Outputs({ run }: { run: RunReport }) {
  const { run_id } = run;
  const { data, error, hasNextPage, fetchNextPage, refetch } = useOutputs(run).query;

  // A browser does not show why a download was refused, so the file's state is asked for again first.
  const download = async (path: string) => {
    const pages = (await refetch({ throwOnError: true })).data?.pages;
    const why = pages?.flatMap(({ outputs }) => outputs).findLast(({ target }) => target === path)?.why_unavailable;
    if (why) throw new Error(why);
    downloadFrom(`/api/runs/${String(run_id)}/outputs/content`, { path });
  };
  const preview = (path: string, { rows, size: bytes }: Output) =>
    showPreview({
      path,
      facts: [size(bytes ?? 0), ...(rows === null ? [] : [`${counted(rows, "row")} written`])],
      load: () =>
        body(api.GET("/api/runs/{run_id}/outputs/preview", { params: { path: { run_id }, query: { path } } })),
      actions: [{ label: "Download", icon: IconDownload, run: () => download(path) }],
    });
  const actionsOf = (output: Output) => {
    const { target, state, why_unavailable } = output;
    if (state === null || target === null) return null;
    if (state !== "unchanged")
      return (
        <Text size="xs" c="dimmed" ta="right" pr={8} title={why_unavailable ?? undefined}>
          {STATES[state]}
        </Text>
      );
    const shared = { variant: "subtle", px: 8 };
    return (
      <Group gap={4} justify="end" wrap="nowrap">
        <Button
          {...shared}
          leftSection={<IconEye size={15} />}
          aria-label={`Preview ${target}`}
          onClick={() => preview(target, output)}
        >
          Preview
        </Button>
        <ActButton
          {...shared}
          leftSection={<IconDownload size={15} />}
          aria-label={`Download ${target}`}
          act={() => download(target)}
        >
          Download
        </ActButton>
      </Group>
    );
  };
  const row = (output: Output, at: number) => {
    const Icon = output.is_file ? IconFile : IconTable;
    return (
      <Table.Tr key={at} h={39}>
        <Table.Td>
          <Group gap={8} wrap="nowrap">
            <Icon size={15} stroke={1.7} color="var(--dimmed)" style={{ flex: "none" }} />
            <Text size="xs" className="message" c={output.target === null ? "dimmed" : undefined}>
              {output.target ?? `A ${output.is_file ? "file" : "table"}, whose name needs the grant read_data`}
            </Text>
          </Group>
        </Table.Td>
        <Table.Td>{output.step}</Table.Td>
        <Table.Td ta="right">{output.rows !== null && number(output.rows)}</Table.Td>
        <Table.Td ta="right">{output.size !== null && size(output.size)}</Table.Td>
        <Table.Td>{actionsOf(output)}</Table.Td>
      </Table.Tr>
    );
  };
  return (
    <div className="column scrolls" style={{ display: "block" }} tabIndex={0}>
      <Failure error={error} m="xs" />
      <Table
        aria-label="Outputs"
        highlightOnHover
        stickyHeader
        horizontalSpacing="sm"
        verticalSpacing={4}
        className="number"
      >
        <Table.Thead>
          <Table.Tr h={34}>
            <Table.Th>File or table</Table.Th>
            <Table.Th w="20%">Step</Table.Th>
            <Table.Th w="11%" ta="right">
              Rows
            </Table.Th>
            <Table.Th w="11%" ta="right">
              Size
            </Table.Th>
            <Table.Th w={270}>
              <VisuallyHidden>Actions</VisuallyHidden>
            </Table.Th>
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>{data?.pages.flatMap(({ outputs }) => outputs).map(row)}</Table.Tbody>
      </Table>
      {hasNextPage && (
        <ActButton variant="subtle" m="xs" act={fetchNextPage}>
          Show more
        </ActButton>
      )}
    </div>
  );
}
