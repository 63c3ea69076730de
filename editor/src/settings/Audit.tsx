import { Autocomplete, Button, Checkbox, Group, Table } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, body } from "../api/client";
import { ANY_DAY, DateRange, timesOf } from "../ui/DateRange";
import { Empty, Loading } from "../ui/Empty";
import { Failure } from "../ui/Failure";
import { SearchInput } from "../ui/inputs";
import { moment } from "../ui/wording";

interface Filter {
  user: string;
  search: string;
  refused: boolean;
  since?: string;
  until?: string;
}

const PAGE = 100;
const WIDTHS = { Time: 180, Who: 130, Did: 150, To: undefined, Outcome: 120 };

function outcome(status: number | null): string {
  return status === null ? "Under way" : status < 400 ? "Done" : `Refused (${String(status)})`;
}

function Entries(filter: Filter) {
  const { data, error, hasNextPage, fetchNextPage, isPlaceholderData } = useInfiniteQuery({
    queryKey: ["audit", filter],
    queryFn: ({ pageParam: before }) =>
      body(api.GET("/api/audit", { params: { query: { ...filter, before, limit: PAGE } } })),
    initialPageParam: undefined as number | undefined,
    getNextPageParam: (page) => page[PAGE - 1]?.id,
    placeholderData: keepPreviousData,
  });
  if (!data) return error ? <Failure error={error} /> : <Loading />;
  const rows = data.pages
    .flat()
    .map((each) => [
      moment(each.time),
      each.user,
      each.action.replaceAll("_", " "),
      each.subject,
      outcome(each.status),
    ]);
  if (!rows.length) return <Empty title="No entries match" />;
  return (
    <>
      <Table.ScrollContainer minWidth={720} type="native" tabIndex={0}>
        <Table aria-label="Audit log" aria-busy={isPlaceholderData} layout="fixed" className="number">
          <Table.Thead>
            <Table.Tr>
              {Object.entries(WIDTHS).map(([heading, width]) => (
                <Table.Th key={heading} w={width}>
                  {heading}
                </Table.Th>
              ))}
            </Table.Tr>
          </Table.Thead>
          <Table.Tbody>
            {rows.map((cells, at) => (
              <Table.Tr key={at}>
                {cells.map((cell, column) => (
                  <Table.Td key={column}>{cell}</Table.Td>
                ))}
              </Table.Tr>
            ))}
          </Table.Tbody>
        </Table>
      </Table.ScrollContainer>
      {hasNextPage && (
        <Button variant="subtle" mt="xs" onClick={() => void fetchNextPage()}>
          Show older ones
        </Button>
      )}
    </>
  );
}

export function Audit() {
  const users = useQuery({ queryKey: ["users"], queryFn: () => body(api.GET("/api/users")) }).data ?? [];
  const [typed, setTyped] = useState({ user: "", search: "" });
  const [{ user, search }] = useDebouncedValue(typed, 250);
  const [days, setDays] = useState(ANY_DAY);
  const [refused, setRefused] = useState(false);
  return (
    <>
      <Group mb="sm" gap="xs" role="search" aria-label="Filters">
        <Autocomplete
          aria-label="User"
          placeholder="Any user"
          w={160}
          data={users.map(({ name }) => name)}
          value={typed.user}
          onChange={(now) => setTyped({ ...typed, user: now })}
        />
        <SearchInput
          aria-label="Action or subject"
          placeholder="Action or subject"
          w={240}
          maxLength={500}
          value={typed.search}
          onChange={(now) => setTyped({ ...typed, search: now })}
        />
        <DateRange value={days} onChange={setDays} />
        <Checkbox label="Refused only" checked={refused} onChange={(event) => setRefused(event.target.checked)} />
      </Group>
      <Entries user={user.trim()} search={search.trim()} refused={refused} {...timesOf(days)} />
    </>
  );
}
