import { Text, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, body } from "../api/client";
import { flowRenameOf, renameFlow } from "../drafts/renaming";
import { baseName, endingOf, FLOW_ENDING, flowFileNamed } from "../model/paths";
import { Failure } from "../ui/Failure";
import { DialogForm } from "../ui/Form";
import { openModal } from "../ui/modals";
import { RenameEffects } from "./RenameEffects";

function RenameForm({ flow }: { flow: string }) {
  const [typed, setTyped] = useState(flow.replace(FLOW_ENDING, ""));
  const to = typed.trim() ? flowFileNamed(typed.trim(), endingOf(flow)) : flow;
  const [settled] = useDebouncedValue(to, 250);
  const preview = useQuery({
    queryKey: ["rename", flow, settled],
    queryFn: async ({ signal }) =>
      body(api.POST("/api/drafts/rename", { body: await flowRenameOf(flow, settled), signal })),
    enabled: settled !== flow,
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const isShown = to !== flow && to === settled && preview.isSuccess && !preview.isPlaceholderData;
  return (
    <DialogForm verb="Rename" act={() => renameFlow(flow, to)} isReady={isShown}>
      <TextInput
        label="Name"
        description="A name such as sales/daily moves it to that folder."
        inputWrapperOrder={["label", "input", "description"]}
        size="sm"
        data-autofocus
        value={typed}
        onChange={(event) => setTyped(event.target.value)}
        onFocus={({ target }) => target.setSelectionRange(target.value.lastIndexOf("/") + 1, target.value.length)}
      />
      <Text size="sm">It keeps its history, saved progress, queues and schedule. Its tests and callers follow it.</Text>
      {to !== flow && preview.data && <RenameEffects effects={preview.data} />}
      <Failure error={to === flow ? null : preview.error} />
    </DialogForm>
  );
}

export function askFlowName(flow: string): void {
  openModal({ title: `Rename or move ${baseName(flow)}`, size: 640, children: <RenameForm flow={flow} /> });
}
