import { Text } from "@mantine/core";
import { IconFile, IconFolder } from "@tabler/icons-react";
import { size } from "../ui/wording";
import type { Entry } from "./folders";

/** The icon, the name and the size in a row of a list of files. */
export function EntryLabel({ entry }: { entry: Entry }) {
  return (
    <>
      {entry.is_folder ? (
        <IconFolder size={15} stroke={1.7} color="var(--accent)" role="img" aria-label="Folder" />
      ) : (
        <IconFile size={15} stroke={1.7} color="var(--dimmed)" />
      )}
      <Text size="xs" className="fill" truncate>
        {entry.name}
      </Text>
      {typeof entry.size === "number" && (
        <Text fz={12} c="dimmed" flex="none" className="number">
          {size(entry.size)}
        </Text>
      )}
    </>
  );
}
