import { Text } from "@mantine/core";
import { IconCornerLeftUp, IconFile, IconFolder } from "@tabler/icons-react";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { use, useMemo, useState } from "react";
import { api, body } from "../api/client";
import { folderOf, within } from "../model/paths";
import { Failure } from "../ui/Failure";
import { Closing, openModal } from "../ui/modals";
import { Picker } from "../ui/Picker";

const UP = "..";

function FilePicker({ start, onPick }: { start: string; onPick: (file: string) => void }) {
  const close = use(Closing);
  const [folder, setFolder] = useState(start);
  const { data, error } = useQuery({
    queryKey: ["files", folder],
    queryFn: () => body(api.GET("/api/files", { params: { query: { folder: folder || "." } } })),
    placeholderData: keepPreviousData,
  });
  const choices = useMemo(() => {
    const inOrder = data?.toSorted((a, b) => Number(b.is_folder) - Number(a.is_folder)) ?? [];
    const own = inOrder.map(({ name, is_folder }) => ({
      name: is_folder ? `${name}/` : name,
      detail: "",
      icon: is_folder ? <IconFolder size={16} /> : <IconFile size={16} />,
    }));
    return folder ? [{ name: UP, detail: "", icon: <IconCornerLeftUp size={16} /> }, ...own] : own;
  }, [data, folder]);
  const go = (name: string) => {
    if (name === UP) setFolder(folderOf(folder));
    else if (name.endsWith("/")) setFolder(within(folder, name.slice(0, -1)));
    else {
      close();
      onPick(within(folder, name));
    }
  };
  return (
    <>
      <Picker label="Search this folder" choices={choices} onPick={go} />
      <Failure error={error} />
      <Text size="xs" c="dimmed" mt="xs" truncate>
        In {folder ? `${folder}, in the project` : "the project's folder"} on the server. Any other path can be typed.
      </Text>
    </>
  );
}

export function pickFile(start: string, act: (file: string) => void): void {
  openModal({ title: "Pick a file", size: "lg", children: <FilePicker start={start} onPick={act} /> });
}
