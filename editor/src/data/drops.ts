/** Files that are dragged in from the user's own machine. */

import { complain } from "../ui/dialogs";

export function hasFiles(transfer: DataTransfer | null): boolean {
  return Boolean(transfer?.types.includes("Files"));
}

/** The files of a drop. A browser gives a folder as a file that cannot be read, so folders are left out. */
export function droppedFiles({ items, files }: DataTransfer): File[] {
  const entries = [...items].map((item) => item.webkitGetAsEntry());
  const folders = entries.flatMap((entry) => (entry?.isDirectory ? [entry.name] : []));
  if (folders.length) complain(`a folder cannot be uploaded: ${folders.join(", ")}\nDrop the files that are in it.`);
  return [...files].filter(({ name }) => !folders.includes(name));
}

/** Keeps the browser from opening a file in place of the editor, if it is dropped where nothing takes it. */
export function ignoreStrayDrops(): void {
  window.addEventListener("dragover", (event) => {
    if (event.defaultPrevented || !event.dataTransfer || !hasFiles(event.dataTransfer)) return;
    event.preventDefault();
    event.dataTransfer.dropEffect = "none";
  });
  window.addEventListener("drop", (event) => hasFiles(event.dataTransfer) && event.preventDefault());
}
