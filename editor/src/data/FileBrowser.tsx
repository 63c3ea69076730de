import { Group, Text } from "@mantine/core";
import {
  IconArrowUp,
  IconCirclePlus,
  IconDots,
  IconDownload,
  IconEye,
  IconFolderOpen,
  IconFolderPlus,
  IconRefresh,
  IconTrash,
  IconUpload,
} from "@tabler/icons-react";
import { type DragEvent, type MouseEvent, useState } from "react";
import { create } from "zustand";
import { useMay } from "../access/rights";
import { api, body } from "../api/client";
import { refresh } from "../api/queries";
import { DRAGGED } from "../canvas/gestures";
import { useOpenCanvas } from "../editing/openCanvas";
import { baseName, within } from "../model/paths";
import { ActButton } from "../ui/ActButton";
import { ask, attempt, confirm } from "../ui/dialogs";
import { Failure } from "../ui/Failure";
import { chooseFiles, downloadFrom } from "../ui/files";
import { IconButton } from "../ui/IconButton";
import { SearchInput } from "../ui/inputs";
import { type Action, openMenu } from "../ui/menu";
import { moment, size } from "../ui/wording";
import { droppedFiles, hasFiles } from "./drops";
import { EntryLabel } from "./EntryLabel";
import { showPreview } from "./FilePreview";
import { type Entry, folderInWords, type FolderView, useFolder } from "./folders";
import { addReader } from "./readers";
import { uploadAll } from "./uploads";
import "./data.css";

/** What the browser shows, which outlasts a visit to another side tab. */
const useView = create<FolderView & { folder: string }>(() => ({ folder: "", search: "", order: "name" }));

function goTo(folder: string): void {
  useView.setState({ folder, search: "" });
}

function makeFolder(parent: string): void {
  ask({
    title: "Make a folder",
    label: "Name",
    verb: "Make it",
    note: () => `It will be in ${folderInWords(parent)}.`,
    act: async (name) => {
      const made = await body(api.PUT("/api/files/folder", { params: { query: { path: within(parent, name) } } }));
      goTo(made.path);
    },
  });
}

function deletion({ name, path, is_folder }: Entry): Action {
  const text = is_folder ? "Only an empty folder can be deleted." : "The file is deleted for good.";
  const remove = () => api.DELETE("/api/files", { params: { query: { path } } }).then(() => refresh("files"));
  return {
    label: "Delete…",
    icon: IconTrash,
    isDanger: true,
    run: () => confirm(`Delete ${name}?`, text, "Delete", remove),
  };
}

/** What can be done with a file by a user who may read it. */
function readingActions({ path }: Entry): Action[] {
  const { canvas } = useOpenCanvas.getState();
  const download = { label: "Download", icon: IconDownload, run: () => downloadFrom("/api/files/content", { path }) };
  if (!canvas) return [download];
  return [{ label: "Add its reader", icon: IconCirclePlus, run: () => addReader(canvas.flow, path) }, download];
}

function factsOf({ size: bytes, modified }: Entry): string[] {
  return [typeof bytes === "number" ? size(bytes) : "", modified ? moment(modified) : ""].filter(Boolean);
}

function preview(entry: Entry): void {
  const { path } = entry;
  const load = () => body(api.GET("/api/files/preview", { params: { query: { path } } }));
  showPreview({ path, facts: factsOf(entry), load, actions: [...readingActions(entry), deletion(entry)] });
}

function Row({ entry }: { entry: Entry }) {
  const { readData } = useMay();
  const { name, path, is_folder } = entry;
  const isReadable = readData && !is_folder;
  const onMenu = (event: MouseEvent) =>
    openMenu(
      event,
      [
        is_folder && { label: "Open", icon: IconFolderOpen, run: () => goTo(path) },
        isReadable && { label: "Preview", icon: IconEye, run: () => preview(entry) },
        ...(isReadable ? readingActions(entry) : []),
      ],
      [deletion(entry)],
    );
  // Older versions of Firefox do not let a <button> be dragged.
  return (
    <div
      role="button"
      tabIndex={0}
      className="option"
      title={[name, ...factsOf(entry)].join("\n")}
      draggable={isReadable}
      onDragStart={(event) => event.dataTransfer.setData(DRAGGED.file, path)}
      onClick={(event) => (is_folder ? goTo(path) : isReadable ? preview(entry) : onMenu(event))}
      onKeyDown={(event) => {
        if (event.key !== "Enter" && event.key !== " ") return;
        event.preventDefault();
        event.currentTarget.click();
      }}
      onContextMenu={onMenu}
    >
      <EntryLabel entry={entry} />
    </div>
  );
}

/** The side tab that lists the project's data files, and takes files that are dropped on it. */
export function FileBrowser() {
  const { folder, ...view } = useView();
  const { entries, about, error, isCurrent, parent, hasMore, showMore } = useFolder(folder, view);
  const [isAimedAt, setAimedAt] = useState(false);
  const mayAdd = Boolean(about?.may_add);
  const upload = async () => uploadAll(await chooseFiles(), folder);
  const onMenu = (event: MouseEvent) => {
    const sorted = (label: string, order: FolderView["order"]) => ({
      label,
      isChosen: view.order === order,
      run: () => useView.setState({ order }),
    });
    openMenu(
      event,
      [
        mayAdd && { label: "Upload files…", icon: IconUpload, run: upload },
        mayAdd && { label: "Make a folder…", icon: IconFolderPlus, run: () => makeFolder(folder) },
        { label: "Refresh", icon: IconRefresh, run: () => refresh("files") },
      ],
      ["Order", sorted("By name", "name"), sorted("Newest first", "newest")],
    );
  };
  const onDrag = (event: DragEvent) => {
    if (!mayAdd || !hasFiles(event.dataTransfer)) return;
    event.preventDefault();
    setAimedAt(event.type === "dragover");
    if (event.type === "drop") attempt(() => uploadAll(droppedFiles(event.dataTransfer), folder));
  };
  return (
    <section
      className="column file-browser"
      aria-label="Data files"
      aria-busy={!isCurrent && !error}
      data-aimed-at={isAimedAt || undefined}
      onDragOver={onDrag}
      onDragLeave={onDrag}
      onDrop={onDrag}
    >
      <Group gap={2} p={8} pb={2} wrap="nowrap">
        <SearchInput
          flex={1}
          aria-label="Search this folder"
          value={view.search}
          onChange={(search) => useView.setState({ search })}
        />
        <IconButton icon={IconUpload} label="Upload files" disabled={!mayAdd} onClick={() => attempt(upload)} />
      </Group>
      <Group gap={2} px={8} wrap="nowrap">
        <IconButton icon={IconArrowUp} label="Up one folder" disabled={!folder} onClick={() => goTo(parent)} />
        <Text size="xs" fw={600} className="fill" truncate title={folderInWords(folder)}>
          {baseName(folder) || "Project"}
        </Text>
        <IconButton icon={IconDots} label="More for this folder" aria-haspopup="menu" onClick={onMenu} />
      </Group>
      <div className="fill scrolls" style={{ padding: "0 8px 8px" }} onContextMenu={onMenu}>
        <Failure error={error} />
        {entries.map((entry) => (
          <Row key={entry.path} entry={entry} />
        ))}
        {isCurrent && !entries.length && (
          <Text size="xs" c="dimmed" p={8}>
            {view.search ? "No file matches." : "No data files here."}
          </Text>
        )}
        {hasMore && (
          <ActButton variant="subtle" fullWidth act={showMore}>
            Show more
          </ActButton>
        )}
      </div>
      {about && (
        <div className="file-notes">
          {mayAdd
            ? `Drop files here to upload them, up to ${size(about.max_upload)} each.`
            : "Open a folder to upload files to it."}
        </div>
      )}
    </section>
  );
}
