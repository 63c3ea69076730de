import { useMutation } from "@tanstack/react-query";
import { use } from "react";
import { asText, get, textOf } from "../model/tree";
import { pickTable } from "../settings/tables";
import { complain } from "../ui/dialogs";
import { FormScope, type ShapedProps } from "./scope";
import { Suggesting } from "./Suggesting";
import { plainShape } from "./values";
import { WithButton } from "./WithButton";

/** A table's name, which can be picked from the step's database. */
export function TableInput({ shape, ...props }: ShapedProps) {
  const { flowRequest, settings } = use(FormScope);
  const [service = "", schema = ""] = shape.names?.of.map((name) => textOf(get(settings, name))) ?? [];
  const picking = useMutation({
    mutationFn: () =>
      pickTable({ ...flowRequest, service, schema_name: schema || null }, (table) => props.onChange(asText(table))),
    onError: complain,
  });
  return (
    <WithButton
      verb="Pick a table…"
      disabled={!service || !flowRequest}
      loading={picking.isPending}
      onClick={() => picking.mutate()}
    >
      <Suggesting {...props} shape={plainShape("text")} />
    </WithButton>
  );
}
