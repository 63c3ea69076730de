import { PasswordInput } from "@mantine/core";
import { useSuspenseQuery } from "@tanstack/react-query";
import { useState } from "react";
import { offerRestarts } from "../always-on/restarting";
import { api } from "../api/client";
import { refresh, secretsQuery } from "../api/queries";
import { DialogForm } from "../ui/Form";
import { NameInput } from "../ui/inputs";
import { openModal } from "../ui/modals";
import { moment } from "../ui/wording";
import { deletionWithUsages, Listing } from "./Listing";

interface Props {
  name?: string;
  taken: string[];
  /** For a setting, which may also name a variable of the server's environment. */
  onNamed?: (name: string) => void;
}

function SecretForm({ name: old, taken, onNamed }: Props) {
  const [name, setName] = useState(old ?? "");
  const [value, setValue] = useState("");
  const isTaken = !old && taken.includes(name);
  const fault = isTaken
    ? "That name is taken."
    : /^([A-Za-z_]\w*)?$/.test(name)
      ? undefined
      : "A name is made of letters, digits and _, such as DB_PASSWORD.";
  const save = async () => {
    if (value) await api.PUT("/api/secrets/{name}", { params: { path: { name } }, body: { value } });
    onNamed?.(name);
    await refresh("secrets");
    if (value) offerRestarts({ kind: "secret", name });
  };
  return (
    <DialogForm verb="Save" act={save} isReady={Boolean(name && (value || onNamed)) && !fault}>
      {!old && <NameInput value={name} error={fault} onChange={setName} />}
      <PasswordInput
        label="Value"
        description={`It is never shown again.${onNamed ? " Leave it empty if the server's environment has it." : ""}`}
        autoComplete="new-password"
        data-autofocus
        value={value}
        onChange={(event) => setValue(event.target.value)}
      />
    </DialogForm>
  );
}

export function addSecret(taken: string[], onNamed: (name: string) => void): void {
  openModal({ title: "Add a secret", children: <SecretForm taken={taken} onNamed={onNamed} /> });
}

export function Secrets() {
  const secrets = useSuspenseQuery(secretsQuery).data;
  const taken = secrets.map(({ name }) => name);
  const edit = (name?: string) =>
    openModal({
      title: name ? `Replace ${name}` : "Add a secret",
      children: <SecretForm name={name} taken={taken} />,
    });
  const remove = (name: string) =>
    api.DELETE("/api/secrets/{name}", { params: { path: { name } } }).then(() => refresh("secrets"));
  const items = secrets.map(({ name, changed, by }) => ({
    name,
    cells: [moment(changed), by],
    actions: [
      { label: "Replace", run: () => edit(name) },
      deletionWithUsages({
        what: `the secret ${name}`,
        subject: { kind: "secret", name },
        consequence: "Flows that need it will not start.",
        remove: () => remove(name),
      }),
    ],
  }));
  return (
    <Listing
      label="Secrets"
      headings={["Name", "Changed", "By"]}
      items={items}
      whenEmpty="There are no secrets yet."
      add={{ label: "Add a secret", run: () => edit() }}
    />
  );
}
