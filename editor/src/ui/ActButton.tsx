import { Button, type ButtonProps, type ElementProps } from "@mantine/core";
import { complain } from "./dialogs";
import { useAct } from "./useAct";

interface Props extends ButtonProps, ElementProps<"button", keyof ButtonProps | "onClick"> {
  /** What a click does. The button takes no other click until the returned promise has settled. */
  act: () => unknown;
}

/** A button that sends a request. It shows that it is busy meanwhile, and shows the failure if there is one. */
export function ActButton({ act, ...props }: Props) {
  const { run, isPending } = useAct(act, { onError: complain });
  // `loading` would disable the button, which would then lose the keyboard's focus.
  return <Button {...props} aria-busy={isPending} onClick={run} />;
}
