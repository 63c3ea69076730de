import { Tooltip } from "@mantine/core";
import { IconAlertCircleFilled, IconAlertTriangleFilled } from "@tabler/icons-react";
import { Handle, type NodeProps, Position, useUpdateNodeInternals } from "@xyflow/react";
import { Fragment, memo, use, useEffect, useRef } from "react";
import { useStepTypes } from "../api/queries";
import { StepIcon } from "../ui/StepIcon";
import type { StepData, StepNode } from "./drawing";
import { CanvasGestures, WHOLE_STEP } from "./gestures";
import { ERROR_GATE_AT, gateAt } from "./routing";

const MOST_NOTES = 5;

function Gates({ names, type, isConnectable }: { names: string[]; type: "source" | "target"; isConnectable: boolean }) {
  return names.map((name) => {
    const down = gateAt(names, name, type === "source");
    return (
      <Handle
        key={name}
        id={name}
        type={type}
        isConnectable={isConnectable}
        isConnectableStart={isConnectable && type === "source"}
        position={type === "target" ? Position.Left : down ? Position.Right : Position.Bottom}
        className={down ? "gate" : "gate of-errors"}
        style={down ? { top: `${String(100 * down)}%` } : { left: `${String(100 * ERROR_GATE_AT)}%` }}
        data-gate={name}
      />
    );
  });
}

function Notes({ notes }: { notes: NonNullable<StepData["notes"]> }) {
  const isBad = notes.some(({ tone }) => tone === "bad");
  const Icon = isBad ? IconAlertCircleFilled : IconAlertTriangleFilled;
  const texts = notes.slice(0, MOST_NOTES).map(({ text }) => text);
  const label = [...texts, ...(notes.length > MOST_NOTES ? ["and more"] : [])].join("\n");
  return (
    <Tooltip label={label} className="message" openDelay={100}>
      <span
        className="step-notes"
        data-tone={isBad ? "bad" : "warning"}
        role="img"
        aria-label={`${isBad ? "Fault" : "Warning"}: ${label}`}
      >
        <Icon size={18} />
      </span>
    </Tooltip>
  );
}

const Card = memo(function Card({
  id,
  data,
  isConnectable,
}: Pick<NodeProps<StepNode>, "id" | "data" | "isConnectable">) {
  const { name, type, description, isEnabled, inputs, outputs, notes, status, counts } = data;
  const help = useStepTypes().get(type);
  const { look } = use(CanvasGestures);
  const measureAgain = useUpdateNodeInternals();
  const gates = JSON.stringify([inputs, outputs]);
  const measured = useRef(gates);
  useEffect(() => {
    if (measured.current !== gates) measureAgain(id);
    measured.current = gates;
  }, [gates, id, measureAgain]);
  return (
    <div
      className="step nokey"
      data-off={!isEnabled || status === "disabled" || undefined}
      data-faulty={notes?.some(({ tone }) => tone === "bad") || undefined}
      data-group={type === "subflow" || undefined}
    >
      <StepIcon help={help} size={36} />
      <div className="step-words" title={description ? `${name}\n${description}` : name}>
        <div className="step-name">
          {name.split(/(?<=_)/).map((word, at) => (
            <Fragment key={at}>
              {word}
              <wbr />
            </Fragment>
          ))}
        </div>
        <div className="step-type">{isEnabled ? type || "no type" : `${type}, left out`}</div>
      </div>
      {status && (
        <span className="step-status" data-status={status}>
          {status}
        </span>
      )}
      {notes?.length ? <Notes notes={notes} /> : null}
      <div className="step-counts">
        {counts?.map(({ gate, text, meaning, tone }) => (
          <button
            key={gate}
            className="count nodrag"
            data-tone={tone}
            aria-label={`${name}.${gate}: ${meaning}`}
            onClick={(event) => {
              event.stopPropagation();
              look({ kind: "gate", gate: { step: name, gate } });
            }}
          >
            <span>{gate}</span> {text}
          </button>
        ))}
      </div>
      <Gates names={inputs} type="target" isConnectable={isConnectable} />
      <Gates names={outputs} type="source" isConnectable={isConnectable} />
      {isConnectable && outputs.length > 0 && (
        <Handle
          id={WHOLE_STEP}
          type="source"
          position={Position.Right}
          className="whole-step"
          isConnectableEnd={false}
        />
      )}
    </div>
  );
});

/** Its place is no concern of the card, which is then not drawn again while it is dragged. */
export function StepCard({ id, data, isConnectable }: NodeProps<StepNode>) {
  return <Card id={id} data={data} isConnectable={isConnectable} />;
}
