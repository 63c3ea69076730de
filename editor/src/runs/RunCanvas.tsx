import { Anchor, Text } from "@mantine/core";
import { Fragment, useMemo, useState } from "react";
import { useMay } from "../access/rights";
import { useStepTypes } from "../api/queries";
import type { RunDetails } from "../api/types";
import { Canvas } from "../canvas/Canvas";
import type { Target } from "../canvas/drawing";
import type { Gestures } from "../canvas/gestures";
import { bareScope, FormScope } from "../forms/scope";
import { SettingsDialog } from "../forms/SettingsDialog";
import { StepForm, StepTitle } from "../forms/StepForm";
import { typeOf } from "../model/gates";
import { gateName } from "../model/hops";
import { stemOf } from "../model/paths";
import { get } from "../model/tree";
import { Empty, Loading } from "../ui/Empty";
import { openMenu } from "../ui/menu";
import { overlayOf } from "./overlay";
import { StepFigures } from "./StepUsage";
import type { RunView } from "./useRunView";

interface Props {
  run: RunDetails;
  view: RunView;
  /** The gate whose rows are on show. */
  shown: string | undefined;
  onRows: (gate: string | undefined) => void;
}

function Breadcrumbs({ run, view: { path, open, flow } }: Pick<Props, "run" | "view">) {
  return (
    <nav className="bar run-breadcrumbs" aria-label="Subflows">
      {[stemOf(run.flow), ...path.slice(0, -1)].map((name, depth) => (
        <Fragment key={depth}>
          <Anchor component="button" size="xs" onClick={() => open(path.slice(0, depth))}>
            {name}
          </Anchor>
          <span aria-hidden>›</span>
        </Fragment>
      ))}
      <Text size="xs" fw={600} aria-current="location">
        {path.at(-1)}
      </Text>
      <Text size="xs" c="dimmed" truncate>
        {flow.data && `${flow.data.file}, as it was in this run`}
      </Text>
    </nav>
  );
}

function Missing({ view: { flow, path } }: Pick<Props, "view">) {
  if (!flow.error) return path.length ? <Loading /> : <Empty title="Starting…" />;
  return path.length ? (
    <Empty title="This run has no record of that subflow" text="It could not be read, or an older Headrace ran it." />
  ) : (
    <Empty title="This run has no flow to show" text="It is of a script or of several flows, or it could not start." />
  );
}

/** A run's flow with its counts. A subflow opens in its place. */
export function RunCanvas({ run, view, shown, onRows }: Props) {
  const [may, types] = [useMay(), useStepTypes()];
  const { path, prefix, flow, drawing, selectedStep } = view;
  const [step, setStep] = useState<string>();
  const gestures = useMemo((): Gestures => {
    const look = (target: Target) => {
      const own = target.kind === "hop" ? target.hop.source : target.kind === "gate" ? target.gate : undefined;
      onRows(own && prefix + gateName(own));
    };
    return { look };
  }, [prefix, onRows]);
  const overlay = useMemo(() => overlayOf(run, drawing, prefix, shown), [run, drawing, prefix, shown]);
  const stepNamed = (name: string) => get(drawing.tree, "steps", name);
  const isSubflow = (name: string) => typeOf(stepNamed(name)) === "subflow";
  const open = (name: string) => (isSubflow(name) ? view.open([...path, name]) : setStep(name));

  const onMenu = (event: Parameters<typeof openMenu>[0], target: Target) => {
    const leaving = path.length > 0 && { label: "Leave the subflow", run: () => view.open(path.slice(0, -1)) };
    if (target.kind !== "step") return openMenu(event, [leaving]);
    const { name } = target;
    const own = may.readData ? Object.keys(run.gates).filter((each) => each.split(".")[0] === prefix + name) : [];
    openMenu(
      event,
      [
        isSubflow(name) && { label: "Open the subflow", run: () => open(name) },
        { label: "Show its settings", run: () => setStep(name) },
      ],
      ["Rows", ...own.map((each) => ({ label: each.slice(prefix.length), run: () => onRows(each) }))],
    );
  };
  const help = types.get(typeOf(stepNamed(step ?? "")));
  return (
    <div className="column">
      {path.length > 0 && <Breadcrumbs run={run} view={view} />}
      <div className="fill">
        {flow.data ? (
          <Canvas
            key={prefix}
            name={`run ${String(run.run_id)} ${prefix}`}
            drawing={drawing}
            overlay={overlay}
            gestures={gestures}
            selected={view.selected}
            onSelect={view.select}
            onOpen={(target) => target.kind === "step" && open(target.name)}
            onMenu={onMenu}
          >
            {selectedStep !== undefined && <StepFigures run={run} name={selectedStep} />}
          </Canvas>
        ) : (
          <Missing view={view} />
        )}
      </div>
      {step !== undefined && (
        <SettingsDialog
          title={<StepTitle help={help} name={step} />}
          about={`As it was in run ${String(run.run_id)}, with *** for any password or key.`}
          onClose={() => setStep(undefined)}
        >
          <FormScope value={bareScope(flow.data?.file ?? run.flow, true)}>
            <StepForm help={help} step={stepNamed(step)} onChange={() => undefined} />
          </FormScope>
        </SettingsDialog>
      )}
    </div>
  );
}
