import { Button, Table } from "@mantine/core";
import { useSuspenseInfiniteQuery } from "@tanstack/react-query";
import { api, body } from "../api/client";
import { moment } from "../ui/wording";

const PAGE = 100;

export function Audit() {
  const { data, hasNextPage, fetchNextPage } = useSuspenseInfiniteQuery({
    queryKey: ["audit"],
    queryFn: ({ pageParam: before }) => body(api.GET("/api/audit", { params: { query: { before, limit: PAGE } } })),
    initialPageParam: undefined as number | undefined,
    getNextPageParam: (page) => page[PAGE - 1]?.id,
  });
  const outcome = (status: number | null) =>
    status === null ? "Under way" : status < 400 ? "Done" : `Refused (${String(status)})`;
  const rows = data.pages
    .flat()
    .map((each) => [
      moment(each.time),
      each.user,
      each.action.replaceAll("_", " "),
      each.subject,
      outcome(each.status),
    ]);
  return (
    <>
      <Table
        aria-label="Audit log"
        layout="fixed"
        className="number"
        data={{ head: ["Time", "Who", "Did", "To", "Outcome"], body: rows }}
      />
      {hasNextPage && (
        <Button variant="subtle" mt="xs" onClick={() => void fetchNextPage()}>
          Show older ones
        </Button>
      )}
    </>
  );
}
