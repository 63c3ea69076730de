import { Button } from "@mantine/core";
import { IconPlayerStop } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { complain } from "../ui/dialogs";

export function StopButton({ stop }: { stop: () => Promise<void> }) {
  const { mutate, isPending } = useMutation({ mutationFn: stop, onError: complain });
  return (
    <Button variant="default" leftSection={<IconPlayerStop size={15} />} loading={isPending} onClick={() => mutate()}>
      Stop
    </Button>
  );
}
