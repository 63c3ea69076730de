import { Button, Table, Text } from "@mantine/core";
import { IconColumnInsertRight } from "@tabler/icons-react";
import { get, items, keys, put, renameKey, type Tree, unusedName } from "../model/tree";
import { counted } from "../ui/wording";
import { Adding, KeyInput, MemberMenu } from "./members";
import type { ShapedProps } from "./scope";
import { Suggesting } from "./Suggesting";
import { plainShape } from "./values";

const MOST_CELLS = 1000;

/** Rows that are written into a flow, as a table. */
export function RowsInput({ label, setting, value, onChange }: ShapedProps) {
  const rows = items(value);
  const names = [...new Set(rows.flatMap(keys))];
  const change = (now: Tree[]) => onChange(now.length ? { items: now } : undefined);
  if (rows.length * names.length > MOST_CELLS) {
    return <Text size="xs">It has {counted(rows.length, "row")}, which are best changed in the YAML view.</Text>;
  }
  const reorder = (order: string[]) =>
    change(rows.map((row) => ({ entries: order.map((key) => ({ key, value: get(row, key) ?? null })) })));
  return (
    <div className="members">
      {rows.length > 0 && (
        <div className="scrolls">
          <Table className="cells" aria-label={label} withRowBorders={false} miw={names.length * 150}>
            <Table.Thead>
              <Table.Tr>
                {names.map((name, at) => (
                  <Table.Th key={at}>
                    <div className="member">
                      <div className="fill">
                        <KeyInput
                          label={`Field ${String(at + 1)}`}
                          name={name}
                          taken={names}
                          onChange={(to) => change(rows.map((row) => renameKey(row, name, to)))}
                        />
                      </div>
                      <MemberMenu label={name} all={names} at={at} onChange={reorder} />
                    </div>
                  </Table.Th>
                ))}
                <Table.Td w={34} />
              </Table.Tr>
            </Table.Thead>
            <Table.Tbody>
              {rows.map((row, at) => (
                <Table.Tr key={at}>
                  {names.map((name, column) => {
                    const cell = get(row, name);
                    return (
                      <Table.Td key={column}>
                        <Suggesting
                          label={`${name} of row ${String(at + 1)}`}
                          setting={setting}
                          shape={plainShape("value")}
                          placeholder="nil"
                          value={cell}
                          onChange={(now) => change(rows.with(at, put(row, name, now ?? null)))}
                        />
                      </Table.Td>
                    );
                  })}
                  <Table.Td>
                    <MemberMenu label={`row ${String(at + 1)}`} all={rows} at={at} onChange={change} />
                  </Table.Td>
                </Table.Tr>
              ))}
            </Table.Tbody>
          </Table>
        </div>
      )}
      <Adding
        verb="Add a row"
        label={label}
        onAdd={() =>
          change([...rows, { entries: (names.length ? names : ["field"]).map((key) => ({ key, value: null })) }])
        }
      >
        {rows.length > 0 && (
          <Button
            variant="default"
            leftSection={<IconColumnInsertRight size={14} />}
            onClick={() => reorder([...names, unusedName("field", names)])}
          >
            Add a field
          </Button>
        )}
      </Adding>
    </div>
  );
}
