import { Button, type ButtonProps, type ElementProps, Group } from "@mantine/core";
import { use } from "react";
import { FormScope } from "./scope";

interface Props extends ButtonProps, ElementProps<"button", keyof ButtonProps> {
  /** What the button says. */
  verb: string;
}

/** An input, and beside it a button that helps to fill it in, unless the form can only be read. */
export function WithButton({ verb, children, ...button }: Props) {
  const { isReadOnly } = use(FormScope);
  return (
    <Group gap={6} wrap="nowrap">
      <div className="fill">{children}</div>
      {!isReadOnly && (
        <Button variant="default" flex="none" {...button}>
          {verb}
        </Button>
      )}
    </Group>
  );
}
