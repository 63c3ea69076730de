/** Asks before something is deleted, and shows what still uses it. */

import { Anchor, Table, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { use } from "react";
import { api, body } from "../api/client";
import type { Schemas } from "../api/types";
import { linkTo } from "../shell/tabs";
import { Failure } from "../ui/Failure";
import { DialogForm } from "../ui/Form";
import { Closing, openModal } from "../ui/modals";
import "./files.css";

type Usage = Schemas["Usage"];

export interface Deletion {
  /** Its name in the question, such as "the service db". */
  what: string;
  subject: Schemas["UsagesRequest"];
  /** What is lost in any case. */
  loss?: string;
  /** What happens to the things that use it. */
  consequence: string;
  remove: () => unknown;
}

const NOUNS = { flow: "Flow", test: "Test", service: "Service", parameter_set: "Parameter set", project: "Project" };

function addressOf({ kind, name }: Usage): string | undefined {
  if (kind === "flow") return linkTo("flow", name);
  if (kind === "service") return linkTo("settings", "services");
  return kind === "parameter_set" ? linkTo("settings", "parameters") : undefined;
}

function UsageRow({ usage }: { usage: Usage }) {
  const close = use(Closing);
  const address = addressOf(usage);
  return (
    <Table.Tr>
      <Table.Td c="dimmed" w={105}>
        {NOUNS[usage.kind]}
      </Table.Td>
      <Table.Td fw={600} className="message">
        {address ? (
          <Anchor inherit href={address} onClick={close}>
            {usage.name}
          </Anchor>
        ) : (
          usage.name
        )}
      </Table.Td>
      <Table.Td className="message">{usage.places.join(", ")}</Table.Td>
    </Table.Tr>
  );
}

function DeletionForm({ subject, loss, consequence, remove }: Deletion) {
  const { data, error, isPending } = useQuery({
    queryKey: ["usages", subject],
    queryFn: () => body(api.POST("/api/usages", { body: subject })),
    gcTime: 0,
  });
  const finding = data?.length ? `It is still in use. ${consequence}` : "Nothing that is saved uses it.";
  return (
    <DialogForm verb="Delete" act={remove} isReady={!isPending} isDanger>
      {loss && <Text size="sm">{loss}</Text>}
      <Text size="sm" role="status" c={isPending ? "dimmed" : undefined}>
        {isPending ? "Looking for what uses it…" : error ? consequence : finding}
      </Text>
      <Failure error={error && `what uses it could not be found: ${error.message}`} />
      {Boolean(data?.length) && (
        <div className="affected-files" role="region" aria-label="What uses it" tabIndex={0}>
          <Table layout="fixed">
            <Table.Tbody>
              {data?.map((usage) => (
                <UsageRow key={`${usage.kind} ${usage.name}`} usage={usage} />
              ))}
            </Table.Tbody>
          </Table>
        </div>
      )}
    </DialogForm>
  );
}

export function confirmDeletion(deletion: Deletion): void {
  openModal({ title: `Delete ${deletion.what}?`, size: 600, children: <DeletionForm {...deletion} /> });
}
