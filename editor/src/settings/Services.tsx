import { Button, Group, Select, Text } from "@mantine/core";
import { useMutation, useSuspenseQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useMay } from "../access/rights";
import { api, body, queries } from "../api/client";
import { projectQuery, refresh, useServiceTypes } from "../api/queries";
import type { FlowRequest, Schemas } from "../api/types";
import { draftOf } from "../drafts/store";
import { bareScope, FormScope } from "../forms/scope";
import { SettingsForm } from "../forms/SettingsForm";
import { typeOf } from "../model/gates";
import { entries, get, inBrief, keys, type Mapping, mapping, textOf, type Value } from "../model/tree";
import { useTabs } from "../shell/tabs";
import { complain, tell } from "../ui/dialogs";
import { Failure } from "../ui/Failure";
import { DialogForm } from "../ui/Form";
import { NameInput } from "../ui/inputs";
import { openModal } from "../ui/modals";
import { Prose } from "../ui/Prose";
import { sentence } from "../ui/wording";
import { deletionWithUsages, type Item, Listing } from "./Listing";
import { pickTable } from "./tables";

interface Props {
  services: Value;
  /** The flow that has them, unless the project does. */
  flowRequest?: FlowRequest;
  isEditable: boolean;
  /** With no value, it is removed. */
  onSave: (name: string, value: Mapping | undefined) => unknown;
}

interface FormProps extends Props {
  /** Unless set, it is a new one. */
  name?: string;
  /** The types that a new one may have, unless any will do. */
  among?: string[];
  /** Names that it may not have, besides those of `services`. */
  taken?: string[];
}

const URL_PASSWORD = /(?<=:\/\/[^:/]*:)(?!\$\().+(?=@)/;

export function entryNameFault(name: string, taken: readonly string[]): string | undefined {
  if (name && !/^\w[\w-]{0,99}$/.test(name)) return "A name is made of letters, digits, _ and -.";
  return taken.includes(name) ? "That name is taken." : undefined;
}

function inWords({ works, message }: Schemas["ServiceTestResponse"]): string {
  return works === null
    ? "It has no server of its own to ask."
    : works
      ? "The connection works."
      : sentence(message ?? "");
}

function testService(flowRequest: Partial<FlowRequest> | undefined, service: string) {
  return body(api.POST("/api/drafts/test-service", { body: { ...flowRequest, service } }));
}

/** As a flow's own, so that nothing needs to be saved for it. */
async function testUnsavedService(flowRequest: FlowRequest | undefined, name: string, value: Mapping) {
  const flow = flowRequest?.flow ?? "new.flow.yaml";
  const edits = [{ verb: "set" as const, way: ["services", name], tree: value }];
  const { text } = await body(
    api.POST("/api/drafts/edit", { body: { flow, text: flowRequest?.text ?? "headrace: 1\nsteps: {}\n", edits } }),
  );
  return testService({ flow, text }, name);
}

function ServiceForm({ name: old, among, taken = [], services, flowRequest, isEditable, onSave }: FormProps) {
  const types = useServiceTypes().filter(({ type }) => !among || among.includes(type));
  const [name, setName] = useState(old ?? "");
  const [value, setValue] = useState(
    (old ? get(services, old) : mapping({ type: among?.[0] ?? "database" })) as Mapping,
  );
  const help = types.find(({ type }) => type === typeOf(value));
  const fault = old ? undefined : entryNameFault(name, [...keys(services), ...taken]);
  const testing = useMutation({ mutationFn: () => testUnsavedService(flowRequest, name || "service", value) });
  const change = (now: Mapping) => {
    testing.reset();
    setValue(now);
  };
  const test = (
    <Group gap="xs" wrap="nowrap">
      <Button variant="default" flex="none" loading={testing.isPending} onClick={() => testing.mutate()}>
        Test the connection
      </Button>
      <Text size="xs" role="status" c={testing.data?.works ? "var(--good)" : "dimmed"}>
        {testing.data && testing.data.works !== false && inWords(testing.data)}
      </Text>
    </Group>
  );
  const form = (
    <FormScope value={bareScope(flowRequest?.flow ?? "headrace.yaml", !isEditable)}>
      <Text size="xs" c="dimmed">
        <Prose text={help?.summary ?? ""} />
      </Text>
      <SettingsForm
        key={help?.type}
        settings={help?.settings ?? []}
        value={value}
        onChange={change}
        ownKeys={["type"]}
      />
    </FormScope>
  );
  if (!isEditable) return form;
  return (
    <DialogForm verb="Save" act={() => onSave(name, value)} isReady={Boolean(name) && !fault} more={test}>
      {!old && (
        <Group grow align="start">
          <NameInput value={name} error={fault} onChange={setName} />
          <Select
            label="Type"
            allowDeselect={false}
            data={types.map(({ type }) => type)}
            value={typeOf(value)}
            onChange={(type) => change(mapping({ type }))}
          />
        </Group>
      )}
      {form}
      {URL_PASSWORD.test(textOf(get(value, "url"))) && (
        <div className="fault message" data-tone="warning" role="alert">
          A password in the URL is saved as it is, for anyone who can read the project's files. Take it out, and choose
          a secret for Password.
        </div>
      )}
      <Failure error={testing.error ?? (testing.data?.works === false ? inWords(testing.data) : null)} />
    </DialogForm>
  );
}

function openForm(props: FormProps): void {
  openModal({
    title: props.name ? `Service ${props.name}` : "Add a service",
    size: 860,
    children: <ServiceForm {...props} />,
  });
}

export function ServiceList(props: Props) {
  const { services, flowRequest, isEditable, onSave } = props;
  const edit = (name?: string) => openForm({ ...props, name });
  const shown = useTabs((state) => state.shown?.name);
  // Inside a subflow, `flowRequest` is that of the outermost flow.
  const own = flowRequest && shown ? { flow: shown, text: draftOf(shown)?.now.text } : {};
  const test = async (name: string) => {
    const outcome = await testService(flowRequest, name);
    (outcome.works === false ? complain : tell)(inWords(outcome));
  };
  const copyName = (table: string) =>
    navigator.clipboard.writeText(table).then(() => tell(`Copied the name ${table}.`));
  const items = entries(services).map(({ key: name, value }): Item => ({
    name,
    cells: [
      typeOf(value),
      inBrief(get(value, "description") ?? get(value, "url") ?? get(value, "host") ?? get(value, "token_url")).replace(
        URL_PASSWORD,
        "…",
      ),
    ],
    actions: [
      isEditable && { label: "Test", run: () => test(name) },
      isEditable &&
        typeOf(value) === "database" && {
          label: "Tables",
          run: () => pickTable({ ...flowRequest, service: name }, copyName),
        },
      { label: isEditable ? "Edit" : "Show", run: () => edit(name) },
      isEditable &&
        deletionWithUsages({
          what: `the service ${name}`,
          subject: { kind: "service", name, ...own },
          consequence: "Steps that use it will have a fault.",
          remove: () => onSave(name, undefined),
        }),
    ],
  }));
  return (
    <Listing
      label="Services"
      headings={["Name", "Type", "About"]}
      items={items}
      whenEmpty="There are no services yet."
      add={isEditable && { label: "Add a service", run: () => edit() }}
    />
  );
}

async function saveInProject(name: string, value: Mapping | undefined): Promise<void> {
  const params = { path: { name } };
  await (value
    ? api.PUT("/api/services/{name}", { params, body: { tree: value } })
    : api.DELETE("/api/services/{name}", { params }));
  // An open flow may name it already, and then its text does not change to have it checked again.
  void refresh("check");
  await refresh("project");
}

/** To the project, for a setting that takes a service of these types. */
export async function addService(among: string[], taken: string[], onNamed: (name: string) => void): Promise<void> {
  const { tree } = await queries.fetchQuery(projectQuery);
  const onSave: Props["onSave"] = (name, value) => saveInProject(name, value).then(() => onNamed(name));
  openForm({ services: get(tree, "services"), among, taken, isEditable: true, onSave });
}

export function Services() {
  const { tree } = useSuspenseQuery(projectQuery).data;
  return <ServiceList services={get(tree, "services")} isEditable={useMay().edit} onSave={saveInProject} />;
}
