import { isList, items, type Tree, type Value } from "../model/tree";
import { Adding, MemberMenu, useRearranging } from "./members";
import { NamesInput } from "./NamesInput";
import type { ShapedProps } from "./scope";
import { ValueField } from "./ValueField";
import { isText } from "./values";

export function ListInput(props: ShapedProps) {
  const { label, setting, shape, value, onChange } = props;
  const change = (now: Tree[]) => onChange(now.length ? { items: now } : undefined);
  const { generation, rearrange } = useRearranging(change);
  const [member] = shape.members;
  const isPicked = member?.names ? member.names.what !== "sort key" : Boolean(member?.options.length);
  if (isPicked && member?.kind === "text" && items(value).every(isText)) return <NamesInput {...props} />;

  // A setting that needs an item starts with a line for it.
  const all = value == null && setting.required ? [null] : items(value);
  // One item stays without its list if it was written so, or if the setting's example is.
  const isBare =
    setting.shapes.length === 1 && !isList(value) && (value != null || !setting.examples[0]?.startsWith("["));
  const changeItem = (at: number, now: Value) => {
    if (all.length === 1 && (now == null ? setting.required : isBare && isText(now))) onChange(now ?? undefined);
    else change(all.with(at, now ?? null));
  };
  return (
    <div className="members">
      {all.map((item, at) => {
        const own = `${label} ${String(at + 1)}`;
        return (
          <div className="member" key={at}>
            <ValueField
              key={generation}
              label={own}
              setting={setting}
              shapes={shape.members}
              isMember
              value={item}
              onChange={(now) => changeItem(at, now)}
            />
            <MemberMenu label={own} all={all} at={at} onChange={rearrange} />
          </div>
        );
      })}
      <Adding label={label} onAdd={() => change([...all, null])} />
    </div>
  );
}
