import { Button, Table } from "@mantine/core";
import { type ReactNode, useState } from "react";
import { literally } from "../model/paths";
import { asText, entries, get, isList, isMapping, keys, type Pair, put, type Value } from "../model/tree";
import { labelOf, number } from "../ui/wording";
import { Adding, KeyInput, MemberMenu, useNextKey, useRearranging } from "./members";
import type { ShapedProps } from "./scope";
import { SingleInput } from "./SingleInput";
import { ValueField } from "./ValueField";
import { formsOf, plainShape, shortened, spelledOut } from "./values";

interface Props extends ShapedProps {
  /** Which of the records' settings to show, in order. Any that is set is shown too. */
  columns?: string[];
  /** More buttons. */
  children?: ReactNode;
}

const MOST_AT_FIRST = 50;

/** A mapping whose values are records, such as a reader's fields. */
export function RecordTable({ label, shape, value, onChange, columns, children }: Props) {
  const [most, setMost] = useState(MOST_AT_FIRST);
  // The names of those that were added here, which stand for no column yet.
  const [typed, setTyped] = useState<string[]>([]);
  const [record = shape] = shape.members;
  const all = entries(value);
  const rows = all.map((pair) => spelledOut(pair.value, record));
  const names = new Set([...(columns ?? record.settings.map(({ name }) => name)), ...rows.flatMap(keys)]);
  const settings = [...names].flatMap((name) => record.settings.filter((each) => each.name === name));
  const change = (now: Pair[]) => onChange(now.length ? { entries: now } : undefined);
  const { generation, rearrange } = useRearranging(change);
  const nextKey = useNextKey(shape, keys(value));
  const add = () => {
    setMost(Infinity);
    setTyped([...typed, nextKey]);
    change([...all, { key: nextKey, value: record.shorthand === "type" ? "string" : null }]);
  };
  return (
    <div className="members">
      {all.length > 0 && (
        <div>
          <Table className="cells" aria-label={label} withRowBorders={false}>
            <Table.Thead>
              <Table.Tr>
                {["name", ...settings.map(({ name }) => name)].map((name) => (
                  <Table.Th key={name}>{labelOf(name)}</Table.Th>
                ))}
                <Table.Td w={34} />
              </Table.Tr>
            </Table.Thead>
            <Table.Tbody>
              {all.slice(0, most).map((pair, at) => (
                <Table.Tr key={at}>
                  <Table.Td>
                    <KeyInput
                      label={`Name ${String(at + 1)} of ${label}`}
                      name={pair.key}
                      taken={keys(value)}
                      shape={shape.key}
                      onChange={(key) => {
                        // A field is read from the column of its own name, and must go on being read from that one.
                        const isPinned =
                          names.has("column") && get(rows[at], "column") === undefined && !typed.includes(pair.key);
                        if (typed.includes(pair.key)) setTyped([...typed.filter((each) => each !== pair.key), key]);
                        const own = isPinned ? put(rows[at], "column", asText(literally(pair.key))) : pair.value;
                        change(all.with(at, { key, value: own }));
                      }}
                    />
                  </Table.Td>
                  {settings.map((setting) => {
                    const cell = get(rows[at], setting.name);
                    const [form = record] = formsOf(setting.shapes);
                    const own = {
                      label: `${labelOf(setting.name)} of ${pair.key}`,
                      setting,
                      value: cell,
                      placeholder: setting.name === "column" ? pair.key : undefined,
                      onChange: (now: Value) => {
                        const changed = put(rows[at], setting.name, now);
                        change(all.with(at, { key: pair.key, value: shortened(changed, record) ?? null }));
                      },
                    };
                    const isPlain = form.kind !== "value" && !isMapping(cell) && !isList(cell);
                    return (
                      <Table.Td key={setting.name}>
                        {isPlain ? (
                          <SingleInput {...own} shape={setting.shapes.length > 1 ? plainShape("value") : form} />
                        ) : (
                          <ValueField key={generation} {...own} shapes={setting.shapes} />
                        )}
                      </Table.Td>
                    );
                  })}
                  <Table.Td>
                    <MemberMenu label={pair.key} all={all} at={at} onChange={rearrange} />
                  </Table.Td>
                </Table.Tr>
              ))}
            </Table.Tbody>
          </Table>
          {all.length > most && (
            <Button variant="subtle" onClick={() => setMost(Infinity)}>
              Show all {number(all.length)}
            </Button>
          )}
        </div>
      )}
      <Adding label={label} onAdd={add}>
        {children}
      </Adding>
    </div>
  );
}
