import { Autocomplete, type AutocompleteProps, TextInput } from "@mantine/core";
import { IconSelector } from "@tabler/icons-react";
import { use, useState } from "react";
import type { Shape } from "../api/types";
import type { Value } from "../model/tree";
import { usePicking } from "./candidates";
import { FormScope, type ShapedProps } from "./scope";
import { shownAs, typedAs } from "./values";

interface PickerProps extends Omit<AutocompleteProps, "data"> {
  shape: Shape | null | undefined;
  value: string;
  /** Candidates not to offer. */
  leftOut?: readonly string[];
}

/** A line of text with a list of its shape's candidates, and the type of the one that it names. */
export function TextPicker({ shape, leftOut, onFocus, onBlur, ...rest }: PickerProps) {
  const { isReadOnly } = use(FormScope);
  const { props, details } = usePicking(shape, leftOut);
  const detail = details.get(rest.value)?.replace(/, only.*/, "");
  const hasList = !isReadOnly && (details.size > 0 || Boolean(shape?.names));
  return (
    <Autocomplete
      {...props}
      readOnly={isReadOnly}
      spellCheck={false}
      rightSection={detail ? <span className="candidate-detail">{detail}</span> : hasList && <IconSelector size={14} />}
      rightSectionWidth={detail ? `calc(${String(detail.length * 0.85)}ch + 16px)` : undefined}
      rightSectionPointerEvents="none"
      {...rest}
      onFocus={(event) => {
        props.onFocus();
        onFocus?.(event);
      }}
      onBlur={(event) => {
        props.onBlur();
        onBlur?.(event);
      }}
    />
  );
}

/** A single value as a line of text. Any text will do, such as `$(NAME)`, whatever is suggested. */
export function Suggesting({ label, setting, shape, value, onChange, placeholder }: ShapedProps) {
  const { isReadOnly } = use(FormScope);
  const [typed, setTyped] = useState("");
  const takesNumbers = shape.kind === "text" && setting.shapes.some(({ kind }) => kind === "whole number");
  const valueOf = (text: string): Value => (takesNumbers && /^\d+$/.test(text) ? text : typedAs(text, shape.kind));
  // Several texts mean the same, and the one that is being typed must stay as it is.
  const isTyped = JSON.stringify(valueOf(typed) ?? null) === JSON.stringify(value ?? null);
  const change = (now: string) => {
    setTyped(now);
    onChange(valueOf(now));
  };
  const shared = { "aria-label": label, value: isTyped ? typed : shownAs(value, shape.kind), placeholder };
  if (shape.names || shape.options.length) return <TextPicker {...shared} shape={shape} onChange={change} />;
  return (
    <TextInput {...shared} readOnly={isReadOnly} spellCheck={false} onChange={(event) => change(event.target.value)} />
  );
}
