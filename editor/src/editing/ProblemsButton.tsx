import { Button } from "@mantine/core";
import { IconAlertCircleFilled, IconAlertTriangleFilled, IconCircleCheck } from "@tabler/icons-react";
import { useProblems } from "../overview/problems";
import { counted } from "../ui/wording";
import type { Session } from "./session";

/** Sums up the flow's faults and warnings, and what needs attention in its runs. */
export function ProblemsButton({ session, onClick }: { session: Session; onClick: () => void }) {
  const { flow, checked, checkError, may } = session;
  const problems = useProblems(flow).data ?? [];
  const faults = checked.findings.filter(({ severity }) => severity === "error").length;
  const warnings = checked.findings.length - faults;
  const isBad = faults > 0 || problems.some(({ severity }) => severity === "error");
  const words = [
    checkError ? "Not checked" : faults ? counted(faults, "fault") : warnings && counted(warnings, "warning"),
    problems.length && counted(problems.length, "problem"),
  ].filter(Boolean);
  // Only those who may edit have the flow checked.
  if (!words.length && !may.edit) return null;
  const [Icon, color] = isBad
    ? [IconAlertCircleFilled, "var(--bad)"]
    : words.length
      ? [IconAlertTriangleFilled, "var(--warning)"]
      : [IconCircleCheck, "var(--good)"];
  const details = problems.map(({ summary, reason }) => [summary, reason].filter(Boolean).join(": "));
  return (
    <Button
      variant="subtle"
      color="gray"
      c={color}
      px={8}
      flex="none"
      leftSection={<Icon size={16} />}
      title={checkError?.message ?? details.join("\n")}
      onClick={onClick}
    >
      {words.join(", ") || "No problems"}
    </Button>
  );
}
