import { Badge, Tabs } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { IconButton } from "./IconButton";

interface Part {
  name: string;
  count?: number;
  /** What in it should not be missed. */
  warning?: string;
  content: ReactNode;
}

interface Props {
  parts: (Part | false | undefined)[];
  shown: string;
  onShow: (name: string) => void;
  onClose?: () => void;
}

/** The panel below a canvas. */
export function Dock({ parts: all, shown, onShow, onClose }: Props) {
  const parts = all.filter((part) => part !== false && part !== undefined);
  const current = parts.find(({ name }) => name === shown) ?? parts[0];
  return (
    <Tabs className="column" pos="relative" value={current?.name} onChange={(name) => name && onShow(name)}>
      <Tabs.List px={6}>
        {parts.map(({ name, count, warning }) => (
          <Tabs.Tab key={name} value={name} py={9} rightSection={warning && <Badge color="yellow">{warning}</Badge>}>
            {count ? `${name} (${String(count)})` : name}
          </Tabs.Tab>
        ))}
      </Tabs.List>
      {onClose && (
        <IconButton icon={IconX} label="Close the panel" pos="absolute" top={1} right={6} onClick={onClose} />
      )}
      {parts.map(({ name, content }) => (
        <Tabs.Panel key={name} value={name} className="fill">
          {name === current?.name && content}
        </Tabs.Panel>
      ))}
    </Tabs>
  );
}
