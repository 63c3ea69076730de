import { IconPencil } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import type { Session } from "../editing/session";
import { askName } from "../editing/stepActions";
import { typeOf } from "../model/gates";
import { gateName } from "../model/hops";
import { withSettings } from "../model/steps";
import { get } from "../model/tree";
import { IconButton } from "../ui/IconButton";
import { Prose } from "../ui/Prose";
import { Preview, previewed } from "./Preview";
import { FormScope, type Scope } from "./scope";
import { SettingsDialog } from "./SettingsDialog";
import { StepForm, StepTitle } from "./StepForm";
import { useChanges, useServices } from "./useChanges";

interface Props {
  session: Session;
  step: string;
  setting?: string;
  onClose: () => void;
}

const SAMPLES = 5;

export function StepDialog({ session, step: initial, setting, onClose }: Props) {
  const { flow, drawing, checked, prefix, may, isEditable } = session;
  const [name, setName] = useState(initial);
  const [chosenGate, setGate] = useState<string>();
  const step = get(drawing.tree, "steps", name);
  const help = session.types.get(typeOf(step));
  const { group, change, cancel } = useChanges(session, onClose, (now, before) =>
    withSettings(now, name, get(before, "steps", initial) ?? null, help),
  );
  const isBarred = !may.runCode && help?.settings.some((each) => each.runs_code && get(step, each.name) != null);
  const feeds = drawing.hops.filter(({ target }) => target.step === name);
  const feed = feeds.find(({ target }) => target.gate === help?.inputs[0]) ?? feeds[0];
  const inputs = new Map(
    feeds.flatMap(({ target }) => {
      const fields = checked.schemas[gateName(target)];
      return fields ? [[target.gate, fields] as const] : [];
    }),
  );
  const canPreview = may.edit && may.readData;

  // What comes before the step cannot change while its dialog is open.
  const samples = useQuery({
    queryKey: ["samples", group],
    queryFn: async () => {
      const { fields, rows } = await previewed(session, feed?.source ?? { step: name, gate: "" }, SAMPLES);
      return { fields, rows: rows as Record<string, string | null>[] };
    },
    enabled: canPreview && feed !== undefined && !session.draft.now.stale,
    staleTime: Infinity,
    gcTime: 0,
  }).data;

  const scope: Scope = {
    flow,
    flowRequest: may.edit ? session.flowRequest : undefined,
    step: prefix + name,
    gate: feed?.target.gate ?? "in",
    fields: (feed && checked.schemas[gateName(feed.target)]) ?? samples?.fields ?? [],
    inputs,
    settings: step,
    samples,
    findings: checked.findings.filter((each) => each.step === name || each.step?.startsWith(`${name}/`)),
    services: useServices(session),
    isReadOnly: !isEditable || isBarred,
  };
  const outputs = drawing.gates.get(name)?.outputs ?? [];
  const gate = outputs.find((each) => each === chosenGate) ?? outputs[0];
  if (step === undefined) return null;
  return (
    <SettingsDialog
      title={
        <>
          <StepTitle help={help} name={name} />
          {isEditable && (
            <IconButton icon={IconPencil} label="Rename" onClick={() => askName(session, name, setName, group)} />
          )}
        </>
      }
      about={help && <Prose text={help.summary} />}
      setting={setting}
      preview={
        canPreview &&
        gate && (
          <Preview session={session} gate={{ step: name, gate }} onGate={(other) => setGate(other.gate)} isOfEdited />
        )
      }
      onClose={onClose}
      onCancel={cancel}
    >
      <FormScope value={scope}>
        <StepForm
          help={help}
          step={step}
          wanted={setting}
          onChange={(now) => change((tree) => withSettings(tree, name, now, help))}
        />
      </FormScope>
    </SettingsDialog>
  );
}
