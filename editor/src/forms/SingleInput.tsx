import { Autocomplete, PasswordInput, Select, Switch, Textarea, TextInput } from "@mantine/core";
import { use, useState } from "react";
import type { Shape } from "../api/types";
import { CodeEditor } from "../code/CodeEditor";
import { PYTHON, SQL } from "../code/languages";
import { pickFile } from "../files/FilePicker";
import { folderOf, fromFlow, literally } from "../model/paths";
import { asText, textOf } from "../model/tree";
import { addService } from "../settings/Services";
import { attempt } from "../ui/dialogs";
import { FormScope, type ShapedProps, type WidgetProps } from "./scope";
import { asCode, codeOf, defaultOf, shownAs, typedAs } from "./values";
import { WithButton } from "./WithButton";

/** Steps agree on these names for the settings that name fields of their input. */
export const NAMES_FIELDS = /^(by|keys|fields?|drop|keep|keep_if_nil|ignore|order|rename|cursor)$/;

const LONG_TEXTS = /^(description|body|html|stdin)$/;

interface SuggestingProps extends WidgetProps {
  kind: Shape["kind"];
  options: readonly string[];
}

/** Any text will do, such as `$(NAME)`. */
export function Suggesting({ label, value, onChange, placeholder, kind, options }: SuggestingProps) {
  const { isReadOnly } = use(FormScope);
  const [typed, setTyped] = useState("");
  // Several texts mean the same, and the one that is being typed must stay as it is.
  const text =
    JSON.stringify(typedAs(typed, kind) ?? null) === JSON.stringify(value ?? null) ? typed : shownAs(value, kind);
  const change = (now: string) => {
    setTyped(now);
    onChange(typedAs(now, kind));
  };
  const shared = { "aria-label": label, value: text, placeholder, readOnly: isReadOnly, spellCheck: false };
  if (!options.length) return <TextInput {...shared} onChange={(event) => change(event.target.value)} />;
  const data = [...new Set(options)];
  return (
    <Autocomplete
      {...shared}
      data={data}
      filter={data.includes(text) ? ({ options: all }) => all : undefined}
      limit={200}
      onChange={change}
    />
  );
}

export function SingleInput({ shape, ...props }: ShapedProps) {
  const { label, setting, value, onChange, placeholder } = props;
  const { flow, fields, services, isReadOnly } = use(FormScope);
  const text = textOf(value);
  const shared = { "aria-label": label, readOnly: isReadOnly, placeholder };
  const typing = (options: readonly string[] = [], hint = placeholder) => (
    <Suggesting {...props} placeholder={hint} kind={shape.kind} options={options} />
  );
  const choosing = (options: readonly string[], toTree = (word: string) => typedAs(word, shape.kind)) => (
    <Select
      {...shared}
      data={[...new Set([...options, text])]
        .filter(Boolean)
        .map((word) => ({ value: word, label: word.trim() || "a space" }))}
      value={text || null}
      allowDeselect={!setting.required}
      clearable={!setting.required && !isReadOnly}
      clearButtonProps={{ "aria-label": `Clear ${label}` }}
      nothingFoundMessage={shape.kind === "service" ? `There is no ${shape.options.join(" or ")} service.` : undefined}
      onChange={(word) => onChange(word === null ? undefined : toTree(word))}
    />
  );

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
      return typing(shape.options);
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
          onClick={() => pickFile(folderOf(flow), (file) => onChange(literally(fromFlow(flow, file))))}
        >
          {typing()}
        </WithButton>
      );
    case "duration":
      return typing([], placeholder ?? "Such as 30s, 5m or 2h");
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
  const isOfFields = shape.kind === "text" && NAMES_FIELDS.test(setting.name);
  return typing(isOfFields ? fields.map(({ name }) => name) : setting.examples.length > 2 ? setting.examples : []);
}
