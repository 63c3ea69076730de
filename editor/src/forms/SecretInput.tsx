import { Select } from "@mantine/core";
import { IconKey } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { use } from "react";
import { useMay } from "../access/rights";
import { secretsQuery } from "../api/queries";
import { asText, textOf } from "../model/tree";
import { addSecret } from "../settings/Secrets";
import { FormScope, type WidgetProps } from "./scope";
import { WithButton } from "./WithButton";

/** It takes no typing, lest a password be typed for a secret's name, which everyone can see. */
export function SecretInput({ label, value, onChange }: WidgetProps) {
  const { isReadOnly } = use(FormScope);
  const names = useQuery({ ...secretsQuery, enabled: useMay().edit }).data?.map(({ name }) => name) ?? [];
  return (
    <WithButton
      verb="New secret…"
      aria-label={`New secret for ${label}`}
      onClick={() => addSecret(names, (name) => onChange(asText(name)))}
    >
      <Select
        aria-label={label}
        placeholder={isReadOnly ? undefined : "Choose a secret"}
        nothingFoundMessage="No secret is stored yet."
        leftSection={<IconKey size={14} />}
        readOnly={isReadOnly}
        data={[...new Set([...names, textOf(value)])].filter(Boolean)}
        value={textOf(value) || null}
        onChange={(name) => onChange(name ? asText(name) : undefined)}
      />
    </WithButton>
  );
}
