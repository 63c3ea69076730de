import { Button, Loader, SegmentedControl, Text } from "@mantine/core";
import { IconRefresh } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useState } from "react";
import { api, ApiError, body } from "../api/client";
import type { Schemas } from "../api/types";
import type { Session } from "../editing/session";
import { stepOf } from "../model/findings";
import { typeOf } from "../model/gates";
import { type Gate, gateName, stepsAbove } from "../model/hops";
import { entries, get } from "../model/tree";
import { Rows } from "../rows/Rows";
import { Empty, Loading } from "../ui/Empty";
import { Failure } from "../ui/Failure";
import { IconButton } from "../ui/IconButton";
import { counted } from "../ui/wording";

const ROWS = 100;
const SECONDS = 10;
const PAUSE = 250;

/** Code can do anything, so it is run only when someone asks. */
export function previewed({ flowRequest, prefix }: Session, gate: Gate, limit: number, isAskedFor = false) {
  const wanted = {
    ...flowRequest,
    gate: prefix + gateName(gate),
    limit,
    seconds: SECONDS,
    as_text: true,
    runs_code: isAskedFor,
  };
  return body(api.POST("/api/drafts/preview", { body: wanted }));
}

function inWords({ total, is_complete, error_rows, skipped }: Schemas["Preview"]): string {
  const errors = Object.entries(error_rows).map(([gate, count]) => `${counted(count, "error row")} at ${gate}`);
  const idle = skipped.length ? [`Not carried out in a preview: ${skipped.join(", ")}`] : [];
  return [is_complete ? counted(total, "row") : `The first ${counted(total, "row")}`, ...errors, ...idle].join(" · ");
}

interface Props {
  session: Session;
  gate: Gate;
  onGate: (gate: Gate) => void;
  /** Whether the step's settings are being typed. */
  isOfEdited?: boolean;
}

export function Preview({ session, gate, onGate, isOfEdited }: Props) {
  const { drawing, checked, isChecked, types } = session;
  const above = stepsAbove(drawing.tree, [gate.step]);
  const step = get(drawing.tree, "steps", gate.step);
  const hasSql = types
    .get(typeOf(step))
    ?.settings.some(({ name, type }) => type.includes("code") && get(step, name) != null);
  const isLive = !(isOfEdited && hasSql);
  const fault = checked.findings.find((each) => each.severity === "error" && above.has(stepOf(each) ?? ""));
  // All that the rows depend on, which the layout and the later steps are not.
  const subject = JSON.stringify([
    gate,
    session.otherTexts,
    entries(get(drawing.tree, "steps")).filter(({ key }) => above.has(key)),
    drawing.hops.filter(({ target }) => above.has(target.step)),
    ["parameters", "services"].map((key) => get(drawing.tree, key)),
  ]);

  // One at a time, as the server would go on with one that is given up. The last stays in view until the next is there.
  const [last, setLast] = useState<{ gate: string; data: Schemas["Preview"] }>();
  const data = last?.gate === gateName(gate) ? last.data : undefined;
  const { mutate, isPending, variables, error } = useMutation<
    Schemas["Preview"],
    Error,
    { subject: string; gate: Gate; isAskedFor: boolean }
  >({
    mutationFn: (sent) => previewed(session, sent.gate, ROWS, sent.isAskedFor),
    onSuccess: (data, sent) => setLast({ gate: gateName(sent.gate), data }),
  });
  const tried = variables?.subject;
  const askFor = () => mutate({ subject, gate, isAskedFor: true });
  const isDue = isLive && isChecked && !fault && !isPending && tried !== subject;
  const refresh = useEffectEvent(() => mutate({ subject, gate, isAskedFor: false }));
  useEffect(() => {
    const timer = isDue ? setTimeout(refresh, PAUSE) : undefined;
    return () => clearTimeout(timer);
  }, [isDue, subject]);

  const outputs = drawing.gates.get(gate.step)?.outputs ?? [];
  const content = () => {
    if (fault)
      return (
        <Empty
          title="No preview yet"
          text={
            fault.step === gate.step && isOfEdited
              ? "It comes once the settings are complete."
              : `Step ${String(fault.step)} has a fault.`
          }
        />
      );
    if ((!isLive && tried !== subject) || (error instanceof ApiError && error.status === 409)) {
      return (
        <Empty title="This runs code or SQL" text="So it is previewed only when you ask.">
          <Button variant="default" disabled={!isChecked} onClick={askFor}>
            Preview
          </Button>
        </Empty>
      );
    }
    if (error ?? (data?.error_message && !data.total)) {
      return (
        <div className="column scrolls" style={{ padding: 10, display: "block" }} tabIndex={0}>
          <Failure error={error ?? data?.error_message} />
        </div>
      );
    }
    return data ? (
      <Rows label="Preview" first={data} whenEmpty={`No row reaches the gate ${gate.gate}.`} />
    ) : (
      <Loading />
    );
  };
  return (
    <section className="column" aria-label="The preview" aria-busy={isDue || isPending}>
      <div className="bar" style={{ minHeight: 38 }}>
        <Text size="xs" fw={600} truncate flex="none" maw={240}>
          {isOfEdited ? "Preview" : gate.step}
        </Text>
        {outputs.length > 1 && (
          <SegmentedControl
            aria-label="Gate"
            flex="none"
            data={outputs}
            value={gate.gate}
            onChange={(other) => onGate({ ...gate, gate: other })}
          />
        )}
        <Text
          size="xs"
          c={data?.error_message ? "var(--bad)" : "dimmed"}
          className="fill"
          truncate
          title={data?.error_message ?? undefined}
        >
          {data && !fault && !error && [inWords(data), data.error_message].filter(Boolean).join(" · ")}
        </Text>
        {isDue || isPending ? (
          <Loader size={16} mx={7} />
        ) : (
          <IconButton
            icon={IconRefresh}
            label="Preview again"
            disabled={Boolean(fault) || !isChecked}
            onClick={askFor}
          />
        )}
      </div>
      <div className="fill">{content()}</div>
    </section>
  );
}
