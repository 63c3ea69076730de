import { Modal, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { use } from "react";
import { useMay } from "../access/rights";
import { flowQuery } from "../api/queries";
import type { Finding, SettingHelp, StepHelp } from "../api/types";
import { settingOf } from "../model/findings";
import { declaredParameters } from "../model/parameters";
import { flowsNamed, isMainSetting } from "../model/steps";
import { get, isMapping, type Mapping, textOf, type Value } from "../model/tree";
import { StepIcon } from "../ui/StepIcon";
import { FieldsInput } from "./FieldsInput";
import { MappingInput } from "./MappingInput";
import { RowsInput } from "./RowsInput";
import { FormScope, type ShapedProps } from "./scope";
import { Faults, SettingsForm } from "./SettingsForm";

interface Props {
  help: StepHelp | undefined;
  step: Value;
  onChange: (step: Mapping) => void;
  /** A setting to show even if it is seldom used. */
  wanted?: string;
}

export function StepTitle({ help, name }: { help: StepHelp | undefined; name: string }) {
  return (
    <>
      <StepIcon help={help} size={36} />
      <div style={{ maxWidth: "28%", flex: "none" }}>
        <Modal.Title lh={1.3}>
          <Text span inherit truncate display="block">
            {name}
          </Text>
        </Modal.Title>
        <Text fz={12} c="dimmed" lh={1.2}>
          {help?.type}
        </Text>
      </div>
    </>
  );
}

function Parameters({ inner, ...props }: ShapedProps & { inner: string }) {
  return <MappingInput {...props} offered={declaredParameters(useQuery(flowQuery(inner)).data?.tree)} />;
}

/** The planner reports a missing setting for its whole step, as the file has no line for it. A form has a place. */
function atItsSetting(finding: Finding, help: StepHelp | undefined): Finding {
  const missing = /^it needs the setting `(\w+)`$/.exec(finding.message)?.[1];
  const isOwn = !finding.setting && !finding.step?.includes("/") && help?.settings.some(({ name }) => name === missing);
  return isOwn ? { ...finding, setting: missing ?? null, message: "it needs a value" } : finding;
}

/** A step's settings, with the few widgets that are made by hand. */
export function StepForm({ help, step, onChange, wanted }: Props) {
  const scope = use(FormScope);
  const findings = scope.findings.map((each) => atItsSetting(each, help));
  const { runCode } = useMay();
  const [inner] = flowsNamed(scope.flow, step, help);
  const widget = (props: ShapedProps) => {
    const { setting, shape } = props;
    if (setting.name === "fields" && shape.members[0]?.shorthand === "type")
      return <FieldsInput {...props} step={step} onStep={onChange} format={help?.file_format} />;
    if (setting.name === "parameters" && shape.kind === "mapping" && setting.shapes.includes(shape) && inner)
      return <Parameters {...props} inner={inner} />;
    if (shape.kind === "list" && shape.members[0]?.kind === "mapping") return <RowsInput {...props} />;
    return undefined;
  };
  const isFirst = (setting: SettingHelp) =>
    setting.name === wanted || (help !== undefined && isMainSetting(help, setting));
  const applies = ({ runs_code, formats }: SettingHelp) =>
    (runCode || !runs_code) && (!formats.length || formats.includes(textOf(get(step, "format"))));
  const settings = help?.settings.filter((setting) => applies(setting) || get(step, setting.name) !== undefined);
  const first = help?.shown_first ?? [];
  const placeOf = ({ name, required }: SettingHelp) =>
    required ? -1 : first.includes(name) ? first.indexOf(name) : first.length;
  const general = findings.filter((each) => !help?.settings.some(({ name }) => name === settingOf(each)));
  return (
    <FormScope value={{ ...scope, findings }}>
      <SettingsForm
        settings={(settings ?? []).toSorted((a, b) => placeOf(a) - placeOf(b))}
        value={isMapping(step) ? step : undefined}
        onChange={onChange}
        isFirst={isFirst}
        widget={widget}
        ownKeys={help ? ["type"] : []}
      />
      {general.length > 0 && (
        <div role="status" style={{ marginTop: 8 }}>
          <Faults findings={general} />
        </div>
      )}
    </FormScope>
  );
}
