import { Group, type RenderTreeNodePayload, Text, Tree, type TreeNodeData, useTree } from "@mantine/core";
import {
  IconChevronDown,
  IconChevronRight,
  IconCirclePlus,
  IconPlus,
  IconRoute,
  IconUpload,
} from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { type MouseEvent, useMemo, useState } from "react";
import { useMay } from "../access/rights";
import { flowsQuery } from "../api/queries";
import { DRAGGED } from "../canvas/gestures";
import { openFlow } from "../editing/nesting";
import { useOpenCanvas } from "../editing/openCanvas";
import { stemOf, within } from "../model/paths";
import { useUnsaved } from "../shell/TabBar";
import { useTabs } from "../shell/tabs";
import { IconButton } from "../ui/IconButton";
import { SearchInput } from "../ui/inputs";
import { openMenu } from "../ui/menu";
import { fileActions, newFlow, uploadFlow } from "./actions";
import { askFlowName } from "./RenameFlow";

/** Folders come first. A folder's value ends in a slash. */
function nodesOf(files: readonly string[], folder = ""): TreeNodeData[] {
  const rest = (file: string) => file.slice(within(folder, "").length);
  const inner = Map.groupBy(
    files.filter((file) => rest(file).includes("/")),
    (file) => rest(file).split("/")[0] ?? "",
  );
  return [
    ...[...inner].map(([name, own]) => ({
      value: `${within(folder, name)}/`,
      label: name,
      children: nodesOf(own, within(folder, name)),
    })),
    ...files.filter((file) => !rest(file).includes("/")).map((file) => ({ value: file, label: stemOf(file) })),
  ];
}

function foldersIn(nodes: readonly TreeNodeData[]): string[] {
  return nodes.flatMap(({ value, children }) => (children ? [value, ...foldersIn(children)] : []));
}

export function FlowTree() {
  const may = useMay();
  const flows = useQuery(flowsQuery).data;
  const [search, setSearch] = useState("");
  const [folded, setFolded] = useState<string[]>([]);
  const unsaved = useUnsaved();
  const shown = useTabs((state) => state.shown?.kind === "flow" && state.shown.name);
  const nodes = useMemo(() => {
    const found = flows?.filter(({ flow, name }) => `${flow} ${name}`.toLowerCase().includes(search.toLowerCase()));
    return nodesOf(found?.map(({ flow }) => flow) ?? []);
  }, [flows, search]);
  const tree = useTree({
    expandedState: Object.fromEntries(
      foldersIn(nodes).map((folder) => [folder, Boolean(search) || !folded.includes(folder)]),
    ),
    onExpandedStateChange: (state) => setFolded(Object.keys(state).filter((folder) => !state[folder])),
  });

  const valueAt = (target: EventTarget) =>
    (target as Element).closest("[data-value]")?.getAttribute("data-value") ?? "/";
  const onMenu = (event: MouseEvent) => {
    const value = valueAt(event.target);
    const { canvas } = useOpenCanvas.getState();
    if (!may.edit) return;
    if (value.endsWith("/")) {
      return openMenu(event, [
        { label: "Make a flow here…", icon: IconPlus, run: () => newFlow(value.slice(0, -1)) },
        { label: "Upload a flow here…", icon: IconUpload, run: () => uploadFlow(value.slice(0, -1), openFlow) },
      ]);
    }
    const add = canvas &&
      value !== shown && { label: "Add it to the open flow", icon: IconCirclePlus, run: () => canvas.addFlow(value) };
    openMenu(event, [{ label: "Open", icon: IconRoute, run: () => openFlow(value) }, add], fileActions(value));
  };

  const row = ({ node: { value, label }, expanded, hasChildren, level, elementProps }: RenderTreeNodePayload) => {
    const Icon = hasChildren ? (expanded ? IconChevronDown : IconChevronRight) : IconRoute;
    return (
      <div
        className="option"
        style={{ paddingLeft: level * 23 - 15 }}
        title={value}
        aria-current={value === shown}
        onClick={hasChildren ? elementProps.onClick : () => openFlow(value)}
        draggable={may.edit && !hasChildren}
        onDragStart={(event) => event.dataTransfer.setData(DRAGGED.flow, value)}
      >
        <Icon size={15} stroke={1.7} color="var(--dimmed)" />
        <Text size="xs" truncate>
          {label}
        </Text>
        {unsaved.includes(value) && <i className="dot" role="img" aria-label="unsaved" />}
      </div>
    );
  };

  return (
    <div className="column">
      <Group gap={2} p={8} wrap="nowrap">
        <SearchInput flex={1} aria-label="Search the flows" value={search} onChange={setSearch} />
        {may.edit && <IconButton icon={IconPlus} label="New flow" onClick={() => newFlow("")} />}
      </Group>
      <div className="fill scrolls flow-tree" style={{ padding: "0 8px 8px" }} onContextMenu={onMenu}>
        {nodes.length > 0 ? (
          <Tree
            aria-label="Flows"
            data={nodes}
            tree={tree}
            renderNode={row}
            onKeyDown={(event) => {
              const value = valueAt(event.target);
              if (event.key === "Enter") (value.endsWith("/") ? tree.toggleExpanded : openFlow)(value);
              if (event.key === "F2" && may.edit && !value.endsWith("/")) {
                event.stopPropagation();
                askFlowName(value);
              }
            }}
          />
        ) : (
          <Text size="xs" c="dimmed" p={8}>
            {flows && (search ? "No flow matches." : "No flows yet.")}
          </Text>
        )}
      </div>
    </div>
  );
}
