import { Text } from "@mantine/core";
import { IconArrowRight } from "@tabler/icons-react";
import { type Parameter, reference } from "../model/parameters";
import { asText, entries, get, inBrief, keys, type Pair, put } from "../model/tree";
import { Adding, KeyInput, MemberMenu, useNextKey, useRearranging } from "./members";
import { RecordTable } from "./RecordTable";
import { type ShapedProps } from "./scope";
import { ValueField } from "./ValueField";
import { codeOf } from "./values";

interface Props extends ShapedProps {
  /** Names that are listed whether or not they have a value yet. */
  offered?: Parameter[];
}

export function MappingInput({ offered = [], ...props }: Props) {
  const { label, setting, shape, value, onChange } = props;
  const nextKey = useNextKey(shape, keys(value));
  const all = entries(value);
  const change = (now: Pair[]) => onChange(now.length ? { entries: now } : undefined);
  const { generation, rearrange } = useRearranging(change);
  if (shape.members[0]?.kind === "record") return <RecordTable {...props} />;

  const fetch = (names: string[]) => {
    const added = names.filter((name) => !keys(value).includes(name));
    change([...all, ...added.map((key) => ({ key, value: asText(reference("in", key)) }))]);
  };
  const canFetch = Boolean(shape.key?.names) && shape.members[0]?.kind === "formula";
  return (
    <div className="members">
      {offered.map(({ name, type, description, default: usual }) => (
        <div className="member" key={name}>
          <div className="member-key">
            <Text size="xs" fw={500} pt={5} truncate title={name}>
              {name}{" "}
              <Text span fz={12} c="dimmed">
                {type}
              </Text>
            </Text>
          </div>
          <div className="fill">
            <ValueField
              label={name}
              setting={setting}
              shapes={shape.members}
              placeholder={usual === undefined ? "It needs a value" : inBrief(usual)}
              value={get(value, name)}
              onChange={(now) => change(put(value, name, now).entries)}
            />
            <Text fz={12} c="dimmed">
              {description}
            </Text>
          </div>
        </div>
      ))}
      {all.map(({ key, value: own }, at) =>
        offered.some(({ name }) => name === key) ? null : (
          <div className="member" key={at}>
            <div className="member-key">
              <KeyInput
                label={`Name ${String(at + 1)} of ${label}`}
                name={key}
                taken={keys(value)}
                shape={shape.key}
                onChange={(name) => change(all.with(at, { key: name, value: own }))}
              />
            </div>
            {shape.key?.names && !canFetch && <IconArrowRight className="between" size={14} aria-hidden />}
            <ValueField
              key={generation}
              label={key}
              setting={setting}
              shapes={shape.members}
              earlier={setting.has_results ? all.slice(0, at).map((pair) => [pair.key, codeOf(pair.value)]) : undefined}
              value={own}
              onChange={(now) => change(all.with(at, { key, value: now ?? null }))}
            />
            <MemberMenu label={key} all={all} at={at} onChange={rearrange} />
          </div>
        ),
      )}
      <Adding
        label={label}
        onAdd={() => change([...all, { key: nextKey, value: null }])}
        onFetch={canFetch ? fetch : undefined}
      />
    </div>
  );
}
