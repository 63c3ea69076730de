import { Anchor, Button, Select, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { IconChartHistogram, IconDownload, IconRefresh } from "@tabler/icons-react";
import { keepPreviousData, useMutation, useQuery } from "@tanstack/react-query";
import { type ReactNode, useCallback, useRef, useState } from "react";
import { api, body } from "../api/client";
import type { RunReport, Schemas } from "../api/types";
import type { Gate } from "../model/hops";
import { type Format, formatActions } from "../rows/formats";
import type { Order } from "../rows/RowGrid";
import { FIRST_PAGE, Rows } from "../rows/Rows";
import { complain } from "../ui/dialogs";
import { Empty, Loading } from "../ui/Empty";
import { Failure } from "../ui/Failure";
import { download } from "../ui/files";
import { IconButton } from "../ui/IconButton";
import { SearchInput } from "../ui/inputs";
import { openMenu } from "../ui/menu";
import { counted, number } from "../ui/wording";
import { showProfile } from "./ProfileReport";

interface Props {
  run: RunReport;
  /** STEP.GATE */
  gate: string | undefined;
  onGate: (gate: Gate) => void;
  /** Offers to run the flow again, keeping all rows. */
  keepAll?: () => void;
}

/** Such as "1,000 of 5,000 rows". Undefined if the run kept all the rows that left by the gate. */
function keptPart({ kept, passed }: Schemas["CapturedPage"]): string | undefined {
  return kept < passed ? `${number(kept)} of ${counted(passed, "row")}` : undefined;
}

function inWords(page: Schemas["CapturedPage"], isSearched: boolean): string {
  const part = keptPart(page);
  if (isSearched) return `${counted(page.total, "row")} found${part ? ` in the ${number(page.kept)} kept` : ""}`;
  return part ? `${part} were kept` : counted(page.total, "row");
}

function whyEmpty(page: Schemas["CapturedPage"]): string {
  const { kept, passed } = page;
  if (!kept) return passed ? "This run kept none of them." : "None has left by this gate.";
  if (!keptPart(page)) return "None has that text.";
  return `None of the ${number(kept)} kept has that text. The other ${number(passed - kept)} could not be searched.`;
}

function OfGate({
  run: { run_id, status, gates },
  gate,
  chooser,
  keepAll,
}: Pick<Props, "run" | "keepAll"> & { gate: string; chooser: ReactNode }) {
  const [typed, setTyped] = useState("");
  const [search] = useDebouncedValue(typed, 250);
  const order = useRef<Order>({});
  const onOrder = useCallback((now: Order) => void (order.current = now), []);
  const path = { run_id, gate };
  const pages = useCallback(
    (offset: number, limit: number, own: Order) =>
      body(
        api.GET("/api/runs/{run_id}/rows/{gate}", {
          params: { path: { run_id, gate }, query: { offset, limit, search, as_text: true, ...own } },
        }),
      ),
    [run_id, gate, search],
  );
  const { data, error, refetch, isPlaceholderData } = useQuery({
    queryKey: ["rows", run_id, gate, search, status, Boolean(gates[gate])],
    queryFn: async () => ({ first: await pages(0, FIRST_PAGE, {}), pages }),
    placeholderData: keepPreviousData,
    refetchOnWindowFocus: false,
    structuralSharing: false,
    gcTime: 0,
  });
  const part = data && keptPart(data.first);
  const saving = useMutation({
    mutationFn: async (format: Format) => {
      const query = { format, search, ...order.current };
      const file = await body(api.GET("/api/runs/{run_id}/file/{gate}", { params: { path, query }, parseAs: "blob" }));
      const name = part ? `${gate} ${part.replaceAll(",", "")}` : gate;
      download(`${name.replace(/[/ ]/g, "-")}.${format}`, file);
    },
    onError: complain,
  });
  const profiling = useMutation({
    mutationFn: () => api.POST("/api/runs/{run_id}/profile/{gate}", { params: { path } }),
    onSuccess: () => showProfile(run_id, gate, part),
    onError: complain,
  });
  const formats = formatActions(saving.mutate);
  return (
    <div className="column" aria-busy={isPlaceholderData}>
      <div className="bar">
        {chooser}
        <SearchInput aria-label="Search the rows" w={200} value={typed} onChange={setTyped} />
        <Text size="xs" c="dimmed" className="fill" role="status" truncate>
          {data && !isPlaceholderData && inWords(data.first, Boolean(search))}
        </Text>
        {status === "RUNNING" && (
          <IconButton icon={IconRefresh} label="Load the rows again" onClick={() => void refetch()} />
        )}
        <Button
          variant="default"
          leftSection={<IconChartHistogram size={15} />}
          disabled={!data?.first.total}
          loading={profiling.isPending}
          onClick={() => profiling.mutate()}
        >
          Profile
        </Button>
        <Button
          variant="default"
          leftSection={<IconDownload size={15} />}
          disabled={!data?.first.total}
          loading={saving.isPending}
          aria-haspopup="menu"
          onClick={(event) => openMenu(event, [part && `Only ${part} were kept`, ...formats])}
        >
          Download
        </Button>
      </div>
      {part && search && (
        <div className="kept-note" role="note">
          Only {part} were kept, and only those are searched.{" "}
          {keepAll && (
            <Anchor component="button" underline="always" onClick={keepAll}>
              Rerun and keep all…
            </Anchor>
          )}
        </div>
      )}
      <div className="fill">
        {error ? (
          <Failure error={error} m="xs" />
        ) : data ? (
          <Rows label={`Rows of ${gate}`} {...data} onOrder={onOrder} whenEmpty={whyEmpty(data.first)} />
        ) : (
          <Loading />
        )}
      </div>
    </div>
  );
}

/** The rows that a run captured at one of its gates. */
export function CapturedRows({ run, gate, onGate, keepAll }: Props) {
  const isKnown = gate !== undefined && Object.hasOwn(run.gates, gate);
  const chooser = (
    <Select
      aria-label="Gate"
      placeholder="Choose a gate"
      w={240}
      searchable
      allowDeselect={false}
      limit={200}
      data={Object.keys(run.gates)}
      renderOption={({ option: { value } }) => `${value} (${number(run.gates[value] ?? 0)})`}
      value={isKnown ? gate : null}
      onChange={(name) => onGate({ step: name?.split(".")[0] ?? "", gate: name?.split(".")[1] ?? "" })}
    />
  );
  if (isKnown) return <OfGate key={gate} run={run} gate={gate} chooser={chooser} keepAll={keepAll} />;
  return (
    <Empty title="Click a hop to see its rows" text="They can be sorted, searched, downloaded and profiled.">
      {chooser}
    </Empty>
  );
}
