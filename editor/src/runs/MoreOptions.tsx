import { Button, Select, Stack } from "@mantine/core";
import { IconChevronDown, IconChevronRight } from "@tabler/icons-react";
import { type ReactNode, useState } from "react";

const CAPTURES = [
  { value: "1000", label: "The first 1,000" },
  { value: "100000", label: "The first 100,000" },
  { value: "all", label: "All of them" },
  { value: "0", label: "None" },
];

/** The options of a run that are seldom needed. They are hidden until asked for, unless one of them `isSet`. */
export function MoreOptions({ isSet, children }: { isSet: boolean; children: ReactNode }) {
  const [isOpen, setOpen] = useState(isSet);
  const Chevron = isOpen ? IconChevronDown : IconChevronRight;
  return (
    <Stack gap="sm">
      <Button
        variant="subtle"
        color="gray"
        size="compact-xs"
        mr="auto"
        pl={0}
        leftSection={<Chevron size={14} />}
        aria-expanded={isOpen}
        onClick={() => setOpen(!isOpen)}
      >
        More options
      </Button>
      {isOpen && children}
    </Stack>
  );
}

export type Capture = number | "all";

/** Chooses how many rows a run keeps at each gate. */
export function CaptureInput({ value, onChange }: { value: Capture; onChange: (capture: Capture) => void }) {
  const own = String(value);
  const isListed = CAPTURES.some((each) => each.value === own);
  return (
    <Select
      label="Rows to keep at each gate"
      allowDeselect={false}
      data={isListed ? CAPTURES : [{ value: own, label: `The first ${own}` }, ...CAPTURES]}
      value={own}
      onChange={(now) => onChange(now === "all" ? now : Number(now))}
    />
  );
}
