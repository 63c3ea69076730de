import { Group, Table, Text } from "@mantine/core";
import { IconPlus } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { confirmDeletion, type Deletion } from "../files/Usages";
import { ActButton } from "../ui/ActButton";
import { confirm } from "../ui/dialogs";
import type { Action } from "../ui/menu";

export interface Item {
  name: string;
  cells: ReactNode[];
  actions?: (Action | false)[];
}

interface Props {
  label: string;
  /** The first is that of the names. */
  headings: string[];
  items: Item[];
  whenEmpty: string;
  add?: Action | false;
}

/** It asks first, and says what would follow. */
export function deletion(what: string, consequence: string, remove: () => unknown): Action {
  return { label: "Delete", isDanger: true, run: () => confirm(`Delete ${what}?`, consequence, "Delete", remove) };
}

/** It asks first, and shows what still uses the thing. */
export function deletionWithUsages(question: Deletion): Action {
  return { label: "Delete", isDanger: true, run: () => confirmDeletion(question) };
}

/** Named things, each with what can be done to it. */
export function Listing({ label, headings, items, whenEmpty, add }: Props) {
  return (
    <>
      {items.length ? (
        <Table aria-label={label} highlightOnHover>
          <Table.Thead>
            <Table.Tr>
              {headings.map((heading) => (
                <Table.Th key={heading}>{heading}</Table.Th>
              ))}
              <Table.Td />
            </Table.Tr>
          </Table.Thead>
          <Table.Tbody>
            {items.map(({ name, cells, actions = [] }) => (
              <Table.Tr key={name} h={43}>
                <Table.Td fw={600} maw={260}>
                  {name}
                </Table.Td>
                {cells.map((cell, at) => (
                  <Table.Td key={at} maw={380}>
                    {cell}
                  </Table.Td>
                ))}
                <Table.Td>
                  <Group gap={4} justify="end" wrap="nowrap">
                    {actions
                      .filter((action) => action !== false)
                      .map((action) => (
                        <ActButton
                          key={action.label}
                          variant="subtle"
                          px={8}
                          flex="none"
                          c={action.isDanger ? "var(--bad)" : undefined}
                          aria-label={`${action.label.replace("…", "")} ${name}`}
                          act={action.run}
                        >
                          {action.label}
                        </ActButton>
                      ))}
                  </Group>
                </Table.Td>
              </Table.Tr>
            ))}
          </Table.Tbody>
        </Table>
      ) : (
        <Text size="xs" c="dimmed" p="md" ta="center" style={{ border: "1px dashed var(--line)", borderRadius: 8 }}>
          {whenEmpty}
        </Text>
      )}
      {add && (
        <ActButton mt="sm" variant="default" leftSection={<IconPlus size={14} />} act={add.run}>
          {add.label}
        </ActButton>
      )}
    </>
  );
}
