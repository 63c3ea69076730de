import { Pill, TagsInput } from "@mantine/core";
import { IconListCheck } from "@tabler/icons-react";
import { use } from "react";
import { asText, items, textOf } from "../model/tree";
import { IconButton } from "../ui/IconButton";
import { usePicking } from "./candidates";
import { FormScope, type ShapedProps } from "./scope";

/** A list of names, such as fields, which are picked or typed. Dragging one, or Alt and an arrow key, moves it. */
export function NamesInput({ label, shape, value, onChange }: ShapedProps) {
  const { isReadOnly } = use(FormScope);
  const [member] = shape.members;
  const { props, details } = usePicking(member);
  const written = new Map(items(value).map((item) => [textOf(item), item]));
  const names = items(value).map(textOf);
  const change = (now: string[]) =>
    onChange(now.length ? { items: now.map((name) => written.get(name) ?? asText(name)) } : undefined);
  const others = props.data.filter((name) => !written.has(name));
  return (
    <div className="value">
      <TagsInput
        {...props}
        className="fill"
        size="xs"
        aria-label={label}
        placeholder={isReadOnly || names.length ? undefined : `Pick or type ${member?.names?.what ?? "name"}s`}
        value={names}
        onChange={change}
        readOnly={isReadOnly}
        spellCheck={false}
        splitChars={[]}
        isDuplicate={(name) => written.has(name)}
        withPillsReorder
        renderPill={({ value: name = "", onRemove, reorderProps }) => (
          <Pill className="name-pill" withRemoveButton={!isReadOnly} onRemove={onRemove} {...reorderProps}>
            {name} <span className="candidate-detail">{details.get(name)}</span>
          </Pill>
        )}
      />
      {!isReadOnly && member?.names?.what === "field" && (
        <IconButton
          icon={IconListCheck}
          label={`Add all fields to ${label}`}
          disabled={!others.length}
          onClick={() => change([...names, ...others])}
        />
      )}
    </div>
  );
}
