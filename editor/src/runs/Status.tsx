import { Badge, Loader } from "@mantine/core";
import type { Report } from "../api/types";

export const STATUSES = {
  RUNNING: ["Running", "water"],
  FINISHED_OK: ["Finished", "green"],
  ERROR: ["Failed", "red"],
  ABORTED: ["Stopped", "gray"],
  TIMEOUT: ["Timed out", "yellow"],
} as const satisfies Record<Report["status"], unknown>;

export function Status({ status }: { status: Report["status"] }) {
  const [words, color] = STATUSES[status];
  return (
    <Badge color={color} fz={12} leftSection={status === "RUNNING" && <Loader size={10} color="currentColor" />}>
      {words}
    </Badge>
  );
}
