import { Center, EmptyState, Group, Loader } from "@mantine/core";
import type { Icon } from "@tabler/icons-react";
import type { ReactNode } from "react";

interface Props {
  icon?: Icon;
  title: string;
  text?: ReactNode;
  /** Buttons for what to do about it. */
  children?: ReactNode;
}

export function Empty({ icon: Icon, title, text, children }: Props) {
  return (
    <Center h="100%" p="md">
      <EmptyState
        size="sm"
        maw={460}
        variant="light"
        icon={Icon && <Icon stroke={1.5} />}
        title={title}
        description={text}
      >
        {children && (
          <Group gap="xs" justify="center" style={{ pointerEvents: "auto" }}>
            {children}
          </Group>
        )}
      </EmptyState>
    </Center>
  );
}

export function Loading() {
  return (
    <Center h="100%" p="md">
      <Loader size="sm" role="status" aria-label="Loading" />
    </Center>
  );
}
