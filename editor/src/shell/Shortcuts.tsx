import { Kbd, Table } from "@mantine/core";
import { keysInWords } from "../ui/menu";
import { openModal } from "../ui/modals";

const SHORTCUTS = [
  ["A", "Add a step, after the selected one"],
  ["Enter", "Configure the step"],
  ["C", "Connect the step to another"],
  ["F2", "Rename the step"],
  ["/", "Find a step"],
  ["Tab, Space, Arrows", "Go from step to step, select one, move it"],
  ["shift+F10", "Open the menu of whatever has the focus"],
  ["shift+Drag", "Connect two steps, or on the bare canvas select several"],
  ["mod+Click, mod+A", "Select one more, or all"],
  ["mod+C, mod+X, mod+V, mod+D", "Copy, cut, paste, duplicate"],
  ["Delete", "Delete what is selected"],
  ["mod+Z, mod+shift+Z", "Undo, redo"],
  ["mod+G", "Collapse the selection into a subflow"],
  ["L, Y, 0", "Arrange the steps, show the YAML, fit the view"],
  ["mod+S, mod+Enter", "Save, run"],
  ["mod+Space, mod+I", "In a formula: what can come next"],
  ["mod+P, mod+B", "Open a flow, hide or show the side bar"],
] as const;

export function showShortcuts(): void {
  const rows = SHORTCUTS.map(([keys, effect]) => (
    <Table.Tr key={keys}>
      <Table.Td>
        {keys.split(", ").map((each) => (
          <Kbd key={each} size="xs" mr={4} fz={11} c="inherit">
            {each === "mod+Space" ? "Ctrl+Space" : keysInWords(each)}
          </Kbd>
        ))}
      </Table.Td>
      <Table.Td>{effect}</Table.Td>
    </Table.Tr>
  ));
  openModal({
    title: "Keyboard shortcuts",
    size: 700,
    children: (
      <Table verticalSpacing={5} tabIndex={0}>
        <Table.Tbody>{rows}</Table.Tbody>
      </Table>
    ),
  });
}
