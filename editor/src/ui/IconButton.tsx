import { ActionIcon, type ActionIconProps, type ElementProps, Tooltip } from "@mantine/core";
import type { Icon } from "@tabler/icons-react";
import type { Ref } from "react";
import { keysInWords } from "./menu";

interface Props extends ActionIconProps, ElementProps<"button", keyof ActionIconProps> {
  icon: Icon;
  label: string;
  keys?: string;
  isOn?: boolean;
  ref?: Ref<HTMLButtonElement>;
}

export function IconButton({ icon: Icon, label, keys, isOn, ...props }: Props) {
  return (
    <Tooltip label={keys ? `${label} (${keysInWords(keys)})` : label}>
      <ActionIcon
        variant={isOn ? "light" : "subtle"}
        color={isOn ? undefined : "gray"}
        bg={props.disabled ? "transparent" : undefined}
        size={30}
        aria-label={label}
        aria-pressed={isOn}
        {...props}
      >
        <Icon size={17} stroke={1.7} />
      </ActionIcon>
    </Tooltip>
  );
}
