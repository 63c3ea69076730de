import { Text, UnstyledButton } from "@mantine/core";
import { IconAlertCircleFilled, IconAlertTriangleFilled, IconCircleCheck } from "@tabler/icons-react";
import { useMay } from "../access/rights";
import type { Finding } from "../api/types";
import { ProblemList } from "../overview/ProblemList";
import { type Problem, useWantedProblem } from "../overview/problems";
import { Empty } from "../ui/Empty";
import { Prose } from "../ui/Prose";
import { told } from "../ui/wording";

export function inWords({ setting, message, hint }: Finding): string {
  return told(setting ? `${setting}: ${message}` : message, hint);
}

interface Props {
  findings: Finding[];
  /** What needs attention in the flow's runs, steps and queues. */
  problems: Problem[];
  onOpen: (finding: Finding) => void;
}

export function Problems({ findings, problems, onOpen }: Props) {
  const may = useMay();
  if (!findings.length && !problems.length) {
    const text = may.edit ? "The flow is checked as you change it." : "Nothing in its runs or queues needs attention.";
    return <Empty icon={IconCircleCheck} title="No problems" text={text} />;
  }
  return (
    <div className="column scrolls" style={{ padding: 6, display: "block" }}>
      {problems.length > 0 && (
        <ProblemList problems={problems} onOpen={(problem) => useWantedProblem.setState({ problem })} />
      )}
      {findings.map((finding, at) => {
        const isError = finding.severity === "error";
        const Icon = isError ? IconAlertCircleFilled : IconAlertTriangleFilled;
        return (
          <UnstyledButton key={at} className="option" onClick={() => onOpen(finding)}>
            <Icon
              size={16}
              color={isError ? "var(--bad)" : "var(--warning)"}
              role="img"
              aria-label={finding.severity}
            />
            <span className="fill message">
              {finding.step && <b>{finding.step} </b>}
              <Prose text={inWords(finding)} />
            </span>
            <Text span fz={12} c="dimmed" flex="none">
              {finding.line && `line ${String(finding.line)}`}
            </Text>
          </UnstyledButton>
        );
      })}
    </div>
  );
}
