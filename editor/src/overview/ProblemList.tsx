import { Anchor, Button, Text } from "@mantine/core";
import { IconAlertCircleFilled, IconAlertTriangleFilled } from "@tabler/icons-react";
import { useMay } from "../access/rights";
import { FLOW_ENDING } from "../model/paths";
import { linkTo } from "../shell/tabs";
import { ActButton } from "../ui/ActButton";
import { Prose } from "../ui/Prose";
import { moment, sentence } from "../ui/wording";
import { dismiss, type Problem, useWantedProblem } from "./problems";
import { sinceWhen } from "./times";
import "./overview.css";

interface Props {
  problems: Problem[];
  /** Given within a flow's own tab, where the flow need not be named. It shows a problem's queue or steps. */
  onOpen?: (problem: Problem) => void;
  /** Whether a flow has a file that can be opened. */
  hasFile?: (flow: string) => boolean;
}

function Remedy({ problem, onOpen, hasFile }: Omit<Props, "problems"> & { problem: Problem }) {
  const { flow, kind, severity, run_id, queue, steps } = problem;
  const look = { variant: "default", size: "compact-sm", fz: "xs" };
  // An always-on flow that holds up its schedule is stopped in its own tab.
  if (run_id && !(kind === "schedule_blocked" && severity === "error")) {
    return (
      <Button {...look} component="a" href={linkTo("run", run_id)}>
        Open run {run_id}
      </Button>
    );
  }
  const words = queue ? "Show the queue" : steps?.length ? `Show the step${steps.length > 1 ? "s" : ""}` : undefined;
  if (onOpen) {
    return (
      words && (
        <Button {...look} onClick={() => onOpen(problem)}>
          {words}
        </Button>
      )
    );
  }
  if (hasFile?.(flow) === false) return null;
  return (
    <Button {...look} component="a" href={linkTo("flow", flow)} onClick={() => useWantedProblem.setState({ problem })}>
      {words ?? "Open the flow"}
    </Button>
  );
}

function Item({ problem, ...props }: Omit<Props, "problems"> & { problem: Problem }) {
  const may = useMay();
  const { flow, severity, summary, reason, since, run_id } = problem;
  const Icon = severity === "error" ? IconAlertCircleFilled : IconAlertTriangleFilled;
  const isGone = props.hasFile?.(flow) === false;
  return (
    <li className="problem" data-severity={severity}>
      <Icon size={17} role="img" aria-label={severity === "error" ? "Error" : "Warning"} />
      <div className="problem-words">
        <div className="message">
          {!props.onOpen && (
            <>
              {isGone ? (
                <Text span inherit fw={600}>
                  {flow}
                </Text>
              ) : (
                <Anchor href={linkTo("flow", flow)} inherit fw={600}>
                  {flow.replace(FLOW_ENDING, "")}
                </Anchor>
              )}
              <Text span inherit c="dimmed">
                {" · "}
              </Text>
            </>
          )}
          <Text span inherit fw={500}>
            {summary}
          </Text>
        </div>
        <Text fz={12} c="dimmed" lineClamp={2} className="message" title={reason}>
          <Prose text={sentence(reason)} />
        </Text>
      </div>
      {since && (
        <time dateTime={since} title={moment(since)}>
          {sinceWhen(since)}
        </time>
      )}
      <div className="problem-actions">
        {may.operate && problem.can_be_dismissed && run_id && (
          <ActButton
            variant="subtle"
            size="compact-sm"
            fz="xs"
            title="Hide this failure for everyone. A later one is shown again."
            act={() => dismiss(run_id)}
          >
            Dismiss
          </ActButton>
        )}
        <Remedy problem={problem} {...props} />
      </div>
    </li>
  );
}

/** Problems, each with what is wrong, why, since when, and a link to where it is dealt with. */
export function ProblemList({ problems, ...props }: Props) {
  return (
    <ul className="problem-list">
      {problems.map((each) => (
        <Item
          key={JSON.stringify([each.flow, each.kind, each.queue, each.steps?.[0], each.run_id ?? each.reason])}
          problem={each}
          {...props}
        />
      ))}
    </ul>
  );
}
