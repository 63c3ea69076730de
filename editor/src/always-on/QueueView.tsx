import { Button, CloseButton, Text } from "@mantine/core";
import { IconDownload } from "@tabler/icons-react";
import { type ReactNode, useState } from "react";
import { useMay } from "../access/rights";
import type { Queue } from "../api/types";
import { formatActions } from "../rows/formats";
import { Rows } from "../rows/Rows";
import type { Selection } from "../rows/selection";
import { ActButton } from "../ui/ActButton";
import { Empty, Loading } from "../ui/Empty";
import { Failure } from "../ui/Failure";
import { openMenu } from "../ui/menu";
import { counted, moment, number, sentence } from "../ui/wording";
import { correct } from "./CorrectDialog";
import { adviceOn, type Chosen, drop, isHop, move, retry, save } from "./queueActions";
import { detailsOf, type Row, useQueueRows } from "./queueRows";
import type { AlwaysOnState } from "./state";

interface Props {
  flow: string;
  alwaysOn: NonNullable<AlwaysOnState>;
  queue: Queue;
  chooser: ReactNode;
}

const idOf = (row: Row) => detailsOf(row)?.id ?? "";

/** The selected rows by id. `present` is the whole queue if that is known, and then rows that have left do not count. */
function useSelectedRows(present: Row[] | undefined) {
  const [picked, setPicked] = useState<ReadonlyMap<string, Row>>(new Map());
  const selection: Selection = {
    has: (row) => picked.has(idOf(row)),
    onChange: (rows, isSelected) => {
      const now = new Map(picked);
      for (const row of rows) {
        if (isSelected) now.set(idOf(row), row);
        else now.delete(idOf(row));
      }
      setPicked(now);
    },
  };
  return {
    selection,
    selected: present?.filter(selection.has) ?? [...picked.values()],
    clear: () => setPicked(new Map()),
  };
}

/** One queue's rows, and the actions for all of them or for those that are selected. */
export function QueueView({ flow, alwaysOn, queue, chooser }: Props) {
  const may = useMay();
  const { first, error, pages, leading } = useQueueRows(flow, queue, may.readData);
  const all = first && first.total <= first.rows.length ? first.rows : undefined;
  const { selection, selected, clear } = useSelectedRows(all);
  const isAll = !selected.length;
  const chosen: Chosen = { flow, queue, ids: isAll ? undefined : selected.map(idOf), onDone: clear };

  const meant = isAll ? all : selected;
  const canRetry = queue.rows > 0 && (meant?.some((row) => detailsOf(row)?.can_retry) ?? true);
  const correctable = (meant ?? first?.rows ?? []).filter((row) => detailsOf(row)?.can_correct);
  const toCorrect = correctable.find((row) => !detailsOf(row)?.is_corrected) ?? correctable[0];
  const corrected = first?.details.filter((each) => each.is_corrected).length;
  const mayCorrect = may.edit && may.readData;
  const hasFailedRows = !isHop(queue.queue) && !/\.(held|parked)$/.test(queue.queue);
  const advice = adviceOn(correctable.length > 0, mayCorrect);
  const isStepRunning = alwaysOn.steps[queue.queue.replace(/\.[^.]*$/, "")]?.status === "running";
  const hops = alwaysOn.queues.map((each) => each.queue).filter((name) => isHop(name) && name !== queue.queue);
  const facts = [
    corrected && `${counted(corrected, "corrected record")} to be read when the reader runs`,
    hasFailedRows && queue.rows > 0 && !canRetry && !toCorrect && `They cannot be retried. ${advice}`,
    queue.is_full && "It is full, so the step before it waits",
    queue.reason && sentence(queue.reason),
    queue.oldest && `The oldest came ${moment(queue.oldest)}`,
  ]
    .filter(Boolean)
    .join(" · ");

  const rows = !may.readData ? (
    <Empty title={`${counted(queue.rows, "row")} waiting`} text="Seeing them needs the grant read_data." />
  ) : error ? (
    <Failure error={error} m="xs" />
  ) : first ? (
    <Rows label="Waiting rows" whenEmpty="Nothing waits here now." {...{ first, pages, leading, selection }} />
  ) : (
    <Loading />
  );
  const look = { variant: "default", flex: "none" };
  return (
    <div className="column">
      <div className="bar">
        {chooser}
        <Text size="xs" c="dimmed" className="fill" lineClamp={2} lh={1.2} title={facts}>
          {facts}
        </Text>
        {!isAll && (
          <>
            <Text size="xs" fw={600} flex="none" role="status">
              {number(selected.length)} selected
            </Text>
            <CloseButton size="sm" aria-label="Clear the selection" onClick={clear} />
          </>
        )}
        {mayCorrect && toCorrect && (
          <Button flex="none" onClick={() => correct(chosen, toCorrect)}>
            Correct…
          </Button>
        )}
        {may.operate && hasFailedRows && (
          <ActButton {...look} disabled={!canRetry} act={() => retry(chosen, isStepRunning, advice)}>
            {isAll ? "Retry all" : "Retry"}
          </ActButton>
        )}
        {may.readData && (
          <Button
            {...look}
            leftSection={<IconDownload size={15} />}
            disabled={!queue.rows}
            aria-haspopup="menu"
            onClick={(event) =>
              openMenu(
                event,
                formatActions((format) => save(chosen, format)),
              )
            }
          >
            Download
          </Button>
        )}
        {may.edit && (
          <>
            <Button {...look} disabled={!queue.rows || !hops.length || !isAll} onClick={() => move(chosen, hops)}>
              Move…
            </Button>
            <Button {...look} disabled={!queue.rows} onClick={() => drop(chosen)}>
              {isAll ? "Empty…" : "Drop…"}
            </Button>
          </>
        )}
      </div>
      <div className="fill">{rows}</div>
    </div>
  );
}
