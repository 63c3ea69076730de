import { IconPlayerStop } from "@tabler/icons-react";
import { ActButton } from "../ui/ActButton";

export function StopButton({ stop }: { stop: () => Promise<void> }) {
  return (
    <ActButton variant="default" leftSection={<IconPlayerStop size={15} />} act={stop}>
      Stop
    </ActButton>
  );
}
