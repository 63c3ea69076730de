import { Text, Textarea } from "@mantine/core";
import { useState } from "react";
import { api, body } from "../api/client";
import { tell } from "../ui/dialogs";
import { DialogForm } from "../ui/Form";
import { openModal } from "../ui/modals";
import { told } from "../ui/wording";
import { type Chosen, refreshQueues } from "./queueActions";
import { detailsOf, type Row, sourceOf } from "./queueRows";

function CorrectForm({ chosen: { flow, queue, onDone }, row }: { chosen: Chosen; row: Row }) {
  const record = row.error_text as string;
  const [text, setText] = useState(record);
  const send = async () => {
    // A text area turns every line break into \n.
    const usesReturns = record.includes("\r\n") && !/(?<!\r)\n/.test(record);
    const correction = {
      queue: queue.queue,
      row: detailsOf(row)?.id ?? "",
      text: usesReturns ? text.replace(/\r?\n/g, "\r\n") : text,
    };
    const { outcome, reason } = await body(
      api.POST("/api/corrections/{flow}", { params: { path: { flow } }, body: correction }),
    );
    await refreshQueues(flow);
    if (outcome === "rejected") throw new Error(`the reader rejects this too: ${reason ?? ""}`);
    onDone();
    tell(
      outcome === "accepted"
        ? "The record was read, and has gone on."
        : "The correction is saved. The record stays here until its reader runs.",
    );
  };
  return (
    <DialogForm verb="Retry the record" act={send} isReady={Boolean(text.trim())}>
      <Text size="sm" className="message">
        {typeof row.error_field === "string" && <b>{row.error_field}: </b>}
        {told(row.error_message as string)}
      </Text>
      <Textarea
        label="Record"
        description="Only this record is read again, with the reader's settings. The file is not changed."
        classNames={{ input: "mono" }}
        autosize
        minRows={3}
        maxRows={14}
        spellCheck={false}
        data-autofocus
        value={text}
        onChange={(event) => setText(event.target.value)}
      />
    </DialogForm>
  );
}

/** Lets the user edit a record that a reader has rejected, and has the reader read it again. */
export function correct(chosen: Chosen, row: Row): void {
  openModal({
    title: `Correct ${sourceOf(row) || "the record"}`,
    size: 640,
    children: <CorrectForm chosen={chosen} row={row} />,
  });
}
