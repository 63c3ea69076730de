import { Splitter } from "@mantine/core";
import type { ReactNode } from "react";

interface Props {
  /** Of the line between the two. */
  label: string;
  isVertical?: boolean;
  /** The second part, and its size at first. Without it, the first has all the room. */
  aside: ReactNode;
  size: number;
  children: ReactNode;
}

export function Split({ label, isVertical, aside, size, children }: Props) {
  return (
    <Splitter
      h="100%"
      orientation={isVertical ? "vertical" : "horizontal"}
      lineSize={1}
      withHandle={false}
      handleColor="var(--line)"
      getHandleProps={() => ({ "aria-label": label, display: aside ? undefined : "none" })}
    >
      <Splitter.Pane
        defaultSize={100 - size}
        min={15}
        style={{ overflow: "hidden", ...(aside ? {} : { flexGrow: 100 }) }}
      >
        {children}
      </Splitter.Pane>
      <Splitter.Pane defaultSize={size} min={15} display={aside ? undefined : "none"} style={{ overflow: "hidden" }}>
        {aside}
      </Splitter.Pane>
    </Splitter>
  );
}
