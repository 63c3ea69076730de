import { Text } from "@mantine/core";
import { useSuspenseQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useMay } from "../access/rights";
import { api } from "../api/client";
import { projectQuery, refresh } from "../api/queries";
import type { SettingHelp } from "../api/types";
import { MappingInput } from "../forms/MappingInput";
import { bareScope, FormScope } from "../forms/scope";
import { plainShape } from "../forms/values";
import { entries, get, inBrief, keys, type Mapping, type Value } from "../model/tree";
import { DialogForm } from "../ui/Form";
import { NameInput } from "../ui/inputs";
import { openModal } from "../ui/modals";
import { deletionWithUsages, type Item, Listing } from "./Listing";
import { entryNameFault } from "./Services";

const SHAPE = plainShape("mapping", [plainShape("value")]);
const NO_FLAGS = {
  required: false,
  is_common: false,
  runs_code: false,
  is_password: false,
  names_parts: false,
  names_gates: false,
  has_results: false,
  takes_formulas: false,
};
const SETTING: SettingHelp = {
  ...NO_FLAGS,
  name: "parameters",
  type: "",
  description: "",
  default: null,
  examples: [],
  formats: [],
  shapes: [SHAPE],
};

interface FormProps {
  initial: Value;
  /** If set, it needs a name, and these are taken. */
  taken?: string[];
  onSave: (tree: Mapping, name: string) => Promise<unknown>;
}

function ValuesForm({ initial, taken, onSave }: FormProps) {
  const [name, setName] = useState("");
  const [values, setValues] = useState(initial);
  const fault = taken && entryNameFault(name, taken);
  const save = () => onSave({ entries: entries(values) }, name).then(() => refresh("project"));
  return (
    <DialogForm verb="Save" act={save} isReady={!taken || (Boolean(name) && !fault)}>
      {taken && <NameInput value={name} error={fault} onChange={setName} />}
      <FormScope value={bareScope("headrace.yaml")}>
        <MappingInput label="Parameters" setting={SETTING} shape={SHAPE} value={values} onChange={setValues} />
      </FormScope>
    </DialogForm>
  );
}

function edit(title: string, props: FormProps): void {
  openModal({ title, size: 720, children: <ValuesForm {...props} /> });
}

function summary(text: string) {
  return (
    <Text size="xs" lineClamp={2} className="message" c={text ? undefined : "dimmed"}>
      {text || "No parameters"}
    </Text>
  );
}

export function ParameterSets() {
  const may = useMay();
  const { tree, parameter_sets: all } = useSuspenseQuery(projectQuery).data;
  const sets = get(tree, "parameter_sets");
  const brief = (values: Value) => summary(inBrief({ entries: entries(values) }).slice(1, -1));
  const saveSet = (values: Mapping, name: string) =>
    api.PUT("/api/parameter-sets/{name}", { params: { path: { name } }, body: { tree: values } });
  const saveOwn = (values: Mapping) => api.PUT("/api/parameters", { body: { tree: values } });
  const remove = (name: string) =>
    api.DELETE("/api/parameter-sets/{name}", { params: { path: { name } } }).then(() => refresh("project"));
  const own = get(tree, "parameters");
  const items: Item[] = [
    {
      name: "Every flow",
      cells: [brief(own)],
      actions: [
        may.edit &&
          may.runCode && {
            label: "Edit",
            run: () => edit("Parameters of every flow", { initial: own, onSave: saveOwn }),
          },
      ],
    },
    ...entries(sets).map(({ key: name, value }) => ({
      name,
      cells: [brief(value)],
      actions: [
        may.edit && {
          label: "Edit",
          run: () => edit(`Parameter set ${name}`, { initial: value, onSave: (values) => saveSet(values, name) }),
        },
        may.edit &&
          deletionWithUsages({
            what: `the set ${name}`,
            subject: { kind: "parameter_set", name },
            consequence: "Runs and schedules that name it will be refused.",
            remove: () => remove(name),
          }),
      ],
    })),
    ...Object.keys(all)
      .filter((name) => !keys(sets).includes(name))
      .map((name) => ({ name, cells: [summary("The server's own. It lets a flow call the API in that role.")] })),
  ];
  const add = () => edit("Add a parameter set", { initial: undefined, taken: Object.keys(all), onSave: saveSet });
  return (
    <Listing
      label="Parameter sets"
      headings={["Set", "Parameters"]}
      items={items}
      whenEmpty=""
      add={may.edit && { label: "Add a parameter set", run: add }}
    />
  );
}
