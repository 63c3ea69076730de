import { Text } from "@mantine/core";
import { IconChevronDown, IconMathFunction } from "@tabler/icons-react";
import { type ReactNode, use, useState } from "react";
import type { Shape } from "../api/types";
import { inBrief, items, mapping, sole, type Value } from "../model/tree";
import { IconButton } from "../ui/IconButton";
import { openMenu } from "../ui/menu";
import { FormulaInput } from "./FormulaInput";
import { pairsOf } from "./keys";
import { ListInput } from "./ListInput";
import { MappingInput } from "./MappingInput";
import { PairsInput, pairShapeOf } from "./PairsInput";
import { FormScope, type ShapedProps, type WidgetProps } from "./scope";
import { SecretInput } from "./SecretInput";
import { RecordInput } from "./SettingsForm";
import { SingleInput } from "./SingleInput";
import { asCode, asFormula, formFor, formsOf, isSingle, isText } from "./values";

interface Props extends WidgetProps {
  shapes: readonly Shape[];
  /** Whether it is an item of a list. */
  isMember?: boolean;
  earlier?: [string, string][];
  /** In place of the usual widget for a plain value. */
  widget?: (props: ShapedProps) => ReactNode;
}

const NOTHING = { quoted: "" };

/** A value in any of the forms that it may take, with the buttons that change its form. */
export function ValueField({ shapes, isMember, earlier, widget, ...props }: Props) {
  const { label, setting, value, onChange } = props;
  const { isReadOnly } = use(FormScope);
  const forms = formsOf(shapes);
  const [picked, setPicked] = useState<Shape["kind"] | "secret" | undefined>(
    setting.is_password && forms.length === 1 ? "secret" : undefined,
  );
  const [inOtherForms, setInOtherForms] = useState<Record<string, Value>>({});
  const [switched, setSwitched] = useState<{ from: Value; to: Value }>();

  const isComputed = forms.some(({ kind }) => kind === "formula" || kind === "function");
  const canStandFor = forms.some(
    (each) => (isSingle(each) && (each.kind !== "code" || shapes.length > 1)) || each.kind === "list",
  );
  const canBeFormula = canStandFor && setting.takes_formulas;
  const formula = canBeFormula ? sole(value, "formula") : undefined;
  const secret = value == null && picked === "secret" ? NOTHING : canStandFor ? sole(value, "secret") : undefined;
  // A value that is being typed stays in its line, also once that holds a list.
  const form =
    value == null || picked === "value"
      ? (forms.find(({ kind }) => kind === picked) ?? forms[0])
      : formFor(value, forms);
  const isPlain = formula === undefined && secret === undefined;
  const seesRow = shapes.some(
    (each) => each.sees_row || (each.kind === "list" && each.members.some((own) => own.sees_row)),
  );
  const pairShape = isPlain && pairsOf(value) ? pairShapeOf(shapes) : undefined;

  const content = () => {
    if (formula !== undefined) {
      return (
        <FormulaInput
          label={label}
          seesRow={seesRow}
          value={formula}
          onChange={(now) => onChange(mapping({ formula: now ?? NOTHING }))}
        />
      );
    }
    if (secret !== undefined) {
      const change = (now: Value) => {
        setPicked("secret");
        onChange(now && mapping({ secret: now }));
      };
      return <SecretInput {...props} value={secret} onChange={change} />;
    }
    if (pairShape) return <PairsInput {...props} shape={pairShape} />;
    if (!form) {
      return (
        <Text size="xs" className="mono message" pt={5}>
          {inBrief(value)}
        </Text>
      );
    }
    // A value that is emptied stays in its form.
    const change = (now: Value) => {
      setPicked(form.kind);
      onChange(now);
    };
    const shaped = { ...props, onChange: change, shape: form };
    if (isComputed)
      return <FormulaInput {...shaped} seesRow={seesRow} earlier={earlier} isFunction={form.kind === "function"} />;
    const Input = { list: ListInput, mapping: MappingInput, record: RecordInput }[form.kind as string] ?? SingleInput;
    return widget?.(shaped) ?? <Input {...shaped} />;
  };

  const toggleFormula = () => {
    // Switching back gives what was there, unless the other has been changed meanwhile.
    const isUntouched = switched !== undefined && JSON.stringify(switched.to) === JSON.stringify(value);
    const other =
      formula === undefined ? mapping({ formula: asCode(asFormula(value, form?.kind ?? "text")) }) : switched?.from;
    const to = isUntouched ? switched.from : other;
    setSwitched({ from: value, to });
    onChange(to);
  };
  const become = (kind: Shape["kind"] | "secret") => {
    const isOne = isText(value);
    const fitting = value != null && formFor(value, forms)?.kind === kind && isPlain ? value : undefined;
    setPicked(kind);
    setInOtherForms({
      ...inOtherForms,
      [formula !== undefined ? "formula" : secret !== undefined ? "secret" : (form?.kind ?? "")]: value,
    });
    onChange(fitting ?? inOtherForms[kind] ?? (kind === "list" && isOne ? { items: items(value) } : undefined));
  };
  const canBeSecret =
    !isComputed &&
    forms.some(({ kind }) => kind === "text" || kind === "value") &&
    (setting.is_password || forms.length > 1 || secret !== undefined || /url|username|client_id/.test(setting.name));
  // Either each item of a list has the button for a formula, or the whole list, if it is one of names.
  const hasItems = isPlain && form?.kind === "list" && (value != null || setting.required) && !form.members[0]?.names;
  const isListedName = isMember && isPlain && Boolean(form?.names);
  const choices = [
    ...forms.map((each) => ({
      label: isSingle(each) ? "One value" : each.kind === "list" ? "A list" : "Names with values",
      isChosen: isPlain && each.kind === form?.kind,
      run: () => (isPlain && each.kind === form?.kind) || become(each.kind),
    })),
    ...(hasItems && canBeFormula ? [{ label: "A formula", run: toggleFormula }] : []),
    ...(canBeSecret
      ? [{ label: "A secret", isChosen: secret !== undefined, run: () => secret !== undefined || become("secret") }]
      : []),
  ];

  return (
    <div className="value">
      <div className="fill">{content()}</div>
      {!isReadOnly && !pairShape && (choices.length > 1 || (isPlain && !form)) && (
        <IconButton
          icon={IconChevronDown}
          label={`The form of ${label}`}
          aria-haspopup="menu"
          onClick={(event) => openMenu(event, ["Write it as", ...choices])}
        />
      )}
      {!isReadOnly && canBeFormula && !isComputed && !hasItems && !isListedName && (
        <IconButton
          icon={IconMathFunction}
          label={`${label} as a formula`}
          isOn={formula !== undefined}
          onClick={toggleFormula}
        />
      )}
    </div>
  );
}
