import { Select } from "@mantine/core";
import { useState } from "react";
import type { Queue } from "../api/types";
import { Empty } from "../ui/Empty";
import { number } from "../ui/wording";
import { QueueView } from "./QueueView";
import { type AlwaysOnState, drawnName } from "./state";

interface Props {
  flow: string;
  alwaysOn: NonNullable<AlwaysOnState>;
  /** As the canvas or the server names it. */
  wanted: string | undefined;
  onQueue: (name: string) => void;
}

/** The server lists a queue of failed rows only while it has some. */
function emptied(queue: string): Queue {
  return { queue, rows: 0, size: 0, oldest: null, newest: 0, is_full: false, expired: 0, reason: null };
}

/** The queue to show. It changes only when another is wanted, so that no button comes to act on other rows. */
function useShownQueue(queues: Queue[], wanted: string | undefined): Queue | undefined {
  const [shown, setShown] = useState<{ wanted: string | undefined; name: string }>();
  const named =
    queues.find((each) => [each.queue, drawnName(each), `${each.queue}.held`].includes(wanted ?? "")) ??
    queues.find((each) => each.queue.replace("/", ".") === wanted);
  const kept = shown?.wanted === wanted ? shown?.name : undefined;
  const name = named?.queue ?? kept ?? (queues.find(({ rows }) => rows) ?? queues[0])?.queue;
  if (name === undefined) return undefined;
  if (name !== kept) setShown({ wanted, name });
  return queues.find((each) => each.queue === name) ?? emptied(name);
}

export function Queues({ flow, alwaysOn, wanted, onQueue }: Props) {
  const queue = useShownQueue(alwaysOn.queues, wanted);
  if (!queue) return <Empty title="No queues" text="Each hop of an always-on flow has a queue." />;
  const queues = alwaysOn.queues.includes(queue) ? alwaysOn.queues : [...alwaysOn.queues, queue];
  const chooser = (
    <Select
      aria-label="Queue"
      w={280}
      miw={140}
      allowDeselect={false}
      data={queues.map((each) => ({ value: each.queue, label: `${each.queue} (${number(each.rows)})` }))}
      value={queue.queue}
      onChange={(name) => onQueue(drawnName({ ...queue, queue: name ?? "" }))}
    />
  );
  return <QueueView key={queue.queue} flow={flow} alwaysOn={alwaysOn} queue={queue} chooser={chooser} />;
}
