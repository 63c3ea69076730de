import { Select } from "@mantine/core";
import { use, useState } from "react";
import { textOf } from "../model/tree";
import { useCandidates } from "./candidates";
import { type SortKey, sortKeyOf, sortKeyText } from "./keys";
import { FormScope, type ShapedProps } from "./scope";
import { TextPicker } from "./Suggesting";
import { typedAs } from "./values";

/** A field to sort by, with its direction and the place of nil. */
export function SortKeyInput({ label, shape, value, onChange }: ShapedProps) {
  const { isReadOnly } = use(FormScope);
  const fields = useCandidates(shape).candidates.map(({ name }) => name);
  // What was entered stays as it is: a name may be half typed, or come after its direction.
  const [entered, setEntered] = useState<SortKey>();
  const key = entered && sortKeyText(entered) === textOf(value) ? entered : sortKeyOf(textOf(value), fields);
  const change = (now: SortKey) => {
    setEntered(now);
    onChange(typedAs(sortKeyText(now), "text"));
  };
  const choosing = (name: string, part: "isDescending" | "isNilFirst", [no, yes]: [string, string]) => (
    <Select
      aria-label={`${name} ${label}`}
      data={[no, yes]}
      value={key[part] ? yes : no}
      allowDeselect={false}
      readOnly={isReadOnly}
      onChange={(word) => change({ ...key, [part]: word === yes })}
    />
  );
  return (
    <div className="sort-key">
      <TextPicker
        aria-label={label}
        shape={shape}
        placeholder="Pick a field"
        value={key.name}
        onChange={(name) => change({ ...key, name })}
      />
      {choosing("Direction of", "isDescending", ["Ascending", "Descending"])}
      {choosing("Place of nil in", "isNilFirst", ["Nil last", "Nil first"])}
    </div>
  );
}
