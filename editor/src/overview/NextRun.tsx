import { Text } from "@mantine/core";
import type { FlowEntry } from "../api/types";
import type { Problem } from "./problems";
import { briefTime, inZone, ownZone } from "./times";

/** When a flow's schedule next runs it, in the user's zone, or that it cannot. `problems` may be of any flows. */
export function NextRun({ listed, problems = [] }: { listed: FlowEntry | undefined; problems?: Problem[] }) {
  if (!listed?.next_run) return null;
  const { flow, next_run, schedule } = listed;
  if (problems.some((each) => each.flow === flow && each.kind === "schedule_blocked")) {
    return (
      <Text span inherit c="var(--warning)">
        Schedule blocked
      </Text>
    );
  }
  const zone = typeof schedule?.zone === "string" ? schedule.zone : "UTC";
  const zones = new Set([ownZone(), ...(schedule?.cron ? [zone] : [])]);
  const title = [...zones].flatMap((each) => inZone([next_run], each)?.map((time) => `${time} (${each})`) ?? []);
  return (
    <time dateTime={next_run} title={title.join("\n")}>
      Next run {briefTime(next_run)}
    </time>
  );
}
