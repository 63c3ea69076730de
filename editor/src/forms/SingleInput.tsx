import { PasswordInput, Select, Switch, Textarea } from "@mantine/core";
import { use } from "react";
import { CodeEditor } from "../code/CodeEditor";
import { PYTHON, SQL } from "../code/languages";
import { pickPath } from "../files/FilePicker";
import { asText, textOf } from "../model/tree";
import { addService } from "../settings/Services";
import { attempt } from "../ui/dialogs";
import { FormScope, type ShapedProps } from "./scope";
import { SortKeyInput } from "./SortKeyInput";
import { Suggesting } from "./Suggesting";
import { TableInput } from "./TableInput";
import { asCode, codeOf, defaultOf, typedAs } from "./values";
import { WithButton } from "./WithButton";

const LONG_TEXTS = /^(description|body|html|stdin)$/;

export function SingleInput({ shape, ...props }: ShapedProps) {
  const { label, setting, value, onChange, placeholder } = props;
  const { flow, services, isReadOnly } = use(FormScope);
  const text = textOf(value);
  const shared = { "aria-label": label, readOnly: isReadOnly, placeholder };
  const typing = (hint = placeholder) => <Suggesting {...props} shape={shape} placeholder={hint} />;
  const choosing = (options: readonly string[], toTree = (word: string) => typedAs(word, shape.kind)) => (
    <Select
      {...shared}
      data={[...new Set([...options, text])]
        .filter(Boolean)
        .map((word) => ({ value: word, label: word.trim() || "a space" }))}
      value={text || null}
      placeholder={shape.kind === "service" && !isReadOnly ? "Pick a service" : placeholder}
      allowDeselect={!setting.required}
      clearable={!setting.required && !isReadOnly}
      clearButtonProps={{ "aria-label": `Clear ${label}` }}
      nothingFoundMessage={shape.kind === "service" ? `There is no ${shape.options.join(" or ")} service.` : undefined}
      onChange={(word) => onChange(word === null ? undefined : toTree(word))}
    />
  );

  if (shape.names?.what === "sort key") return <SortKeyInput {...props} shape={shape} />;
  if (shape.names?.what === "table") return <TableInput {...props} shape={shape} />;
  if (shape.names) return typing(defaultOf(setting) ?? `Pick a ${shape.names.what}`);
  switch (shape.kind) {
    case "boolean": {
      const usual = defaultOf(setting);
      if (!usual || !["", "true", "false"].includes(text)) return choosing(["true", "false"]);
      const onFlip = (now: string) => onChange(now === usual ? undefined : now);
      return (
        <Switch
          aria-label={label}
          mt={5}
          disabled={isReadOnly}
          checked={(text || usual) === "true"}
          onChange={(event) => onFlip(String(event.target.checked))}
        />
      );
    }
    case "choice":
      return choosing(shape.options);
    case "service": {
      const add = () => addService(shape.options, [...services.keys()], (name) => onChange(asText(name)));
      return (
        <WithButton verb="New service…" aria-label={`New service for ${label}`} onClick={() => attempt(add)}>
          {choosing([...services].flatMap(([name, type]) => (shape.options.includes(type) ? [name] : [])))}
        </WithButton>
      );
    }
    case "type":
      return typing();
    case "code":
      return (
        <CodeEditor
          label={label}
          className="code-field is-tall"
          value={codeOf(value)}
          placeholder={placeholder}
          extensions={setting.runs_code ? PYTHON : SQL}
          onChange={isReadOnly ? undefined : (code) => onChange(code ? asCode(code) : undefined)}
        />
      );
    case "path":
      return (
        <WithButton
          verb="Browse…"
          aria-label={`Browse for ${label}`}
          onClick={() => pickPath({ flow, current: text, isWritten: shape.is_written }, onChange)}
        >
          {typing()}
        </WithButton>
      );
    case "duration":
      return typing(placeholder ?? "Such as 30s, 5m or 2h");
  }
  if (setting.is_password) {
    return (
      <PasswordInput
        {...shared}
        autoComplete="new-password"
        value={text}
        onChange={(event) => onChange(typedAs(event.target.value, "text"))}
      />
    );
  }
  if (shape.kind !== "value" && (text.includes("\n") || LONG_TEXTS.test(setting.name))) {
    return (
      <Textarea
        {...shared}
        autosize
        maxRows={12}
        value={text}
        onChange={(event) => onChange(typedAs(event.target.value, "text"))}
      />
    );
  }
  return typing();
}
