import { Text, Textarea, TextInput } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { type ReactNode, useState } from "react";
import { DialogForm } from "./Form";
import { openModal } from "./modals";
import { sentence } from "./wording";

export function tell(message: string, title?: string): void {
  show(message, title, undefined, title ? 15_000 : 4000);
}

export function complain(error: unknown): void {
  show(sentence(error instanceof Error ? error.message : String(error)), undefined, "red", 12_000);
}

function show(message: string, title: string | undefined, color: string | undefined, autoClose: number): void {
  const classNames = { description: "message" };
  notifications.show({ title, message, color, autoClose, classNames, closeButtonProps: { "aria-label": "Dismiss" } });
}

/** For what a click starts. A failure is shown. */
export function attempt(act: () => unknown): void {
  (async () => await act())().catch(complain);
}

export function confirm(title: string, text: string, verb: string, act: () => unknown, isDanger = true): void {
  openModal({
    title,
    children: (
      <DialogForm verb={verb} act={act} isDanger={isDanger}>
        <Text size="sm" className="message">
          {text}
        </Text>
      </DialogForm>
    ),
  });
}

interface Question {
  title: string;
  label: string;
  verb: string;
  initial?: string;
  isLong?: boolean;
  note?: (text: string) => ReactNode;
  /** Why that will not do. */
  fault?: (text: string) => string | undefined;
  act: (text: string) => unknown;
}

function Asking({ label, verb, initial = "", isLong, note, fault, act }: Question) {
  const [typed, setTyped] = useState(initial);
  const text = typed.trim();
  const error = text ? fault?.(text) : undefined;
  const shared = { label, error, description: note?.(text), value: typed, size: "sm", "data-autofocus": true };
  return (
    <DialogForm verb={verb} act={() => act(text)} isReady={Boolean(text) && !error}>
      {isLong ? (
        <Textarea {...shared} autosize minRows={3} onChange={(event) => setTyped(event.target.value)} />
      ) : (
        <TextInput
          {...shared}
          inputWrapperOrder={["label", "input", "error", "description"]}
          onChange={(event) => setTyped(event.target.value)}
          onFocus={(event) => event.target.select()}
        />
      )}
    </DialogForm>
  );
}

export function ask(question: Question): void {
  openModal({ title: question.title, children: <Asking {...question} /> });
}
