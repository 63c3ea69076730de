import { Button, Group, Stack } from "@mantine/core";
import { type ReactNode, use } from "react";
import { Failure } from "./Failure";
import { Closing } from "./modals";
import { useAct } from "./useAct";

export function Form({ onSubmit, children }: { onSubmit: () => void; children: ReactNode }) {
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        event.stopPropagation();
        onSubmit();
      }}
    >
      <Stack gap="sm">{children}</Stack>
    </form>
  );
}

interface Props {
  /** What its button says. */
  verb: string;
  act: () => unknown;
  isReady?: boolean;
  isDanger?: boolean;
  /** Whether its button has the focus at first. */
  isFirst?: boolean;
  /** Beside the buttons. */
  more?: ReactNode;
  children: ReactNode;
}

/** A dialog's content. The dialog closes once the act has worked, and else says why it has not. */
export function DialogForm({ verb, act, isReady = true, isDanger, isFirst, more, children }: Props) {
  const close = use(Closing);
  const acting = useAct(act, { onSuccess: close });
  return (
    <Form onSubmit={() => isReady && acting.run()}>
      {children}
      <Failure error={acting.error} />
      <Group gap="xs" mt="xs" wrap="nowrap">
        <div className="fill">{more}</div>
        <Button variant="default" onClick={close}>
          Cancel
        </Button>
        <Button
          type="submit"
          data-autofocus={isFirst}
          color={isDanger ? "red" : undefined}
          disabled={!isReady}
          loading={acting.isPending}
        >
          {verb}
        </Button>
      </Group>
    </Form>
  );
}
