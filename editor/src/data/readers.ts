/** Adds a reader for a data file to the flow that is being edited. */

import { notifications } from "@mantine/notifications";
import { api, ApiError, body } from "../api/client";
import { useOpenCanvas } from "../editing/openCanvas";
import { openFilePicker } from "../files/FilePicker";
import type { Point } from "../model/layout";
import { baseName, folderOf } from "../model/paths";
import { asText, type Mapping, mapping } from "../model/tree";
import { complain, tell } from "../ui/dialogs";
import { told } from "../ui/wording";
import { aboutFolder, pathIn } from "./folders";
import { uploadAll } from "./uploads";

/** The readers that a name's ending calls for. Such a file may be readable with a setting that cannot be detected. */
const BY_ENDING = Object.entries({
  read_csv: /\.[ct]sv$/i,
  read_excel: /\.xls[xm]?$/i,
  read_json: /\.(nd)?jsonl?$/i,
  read_xml: /\.xml$/i,
});

function stepName(file: string): string {
  const [stem = ""] = baseName(file).split(".");
  return stem.match(/[\p{L}\p{N}_]+/gu)?.join("_") ?? "file";
}

async function readerOf(flow: string, file: string): Promise<Mapping> {
  const path = pathIn(flow, file);
  try {
    // The path has no parameter, so an empty flow will do, whatever faults the open one has.
    const request = { flow, text: '{"headrace": 1, "steps": {}}', path, plain_names: true };
    const { tree, notes } = await body(api.POST("/api/drafts/detect", { body: request }));
    if (notes.length) tell(notes.map((note) => told(note)).join("\n"), `Detected in ${baseName(file)}`);
    return tree as Mapping;
  } catch (error) {
    const [type] = BY_ENDING.find(([, ending]) => ending.test(file)) ?? [];
    if (!type || !(error instanceof ApiError && [403, 422].includes(error.status))) throw error;
    complain(`${error.message}\nIts reader is added without fields.`);
    return mapping({ type, path: asText(path) });
  }
}

/** Detects how to read a file on the server, and adds that step at a point of the canvas. */
export async function addReader(flow: string, file: string, at?: Point): Promise<void> {
  const message = `Detecting the fields of ${baseName(file)}…`;
  const notice = notifications.show({ message, loading: true, autoClose: false, withCloseButton: false });
  const step = await readerOf(flow, file).finally(() => notifications.hide(notice));
  const { canvas } = useOpenCanvas.getState();
  if (canvas?.flow !== flow) throw new Error(`no reader was added for ${file}, as ${flow} is no longer being edited`);
  canvas.addSource(stepName(file), step, at);
}

/** The flow's own folder if the user may upload to it, and else the first allowed folder. */
async function uploadFolder(flow: string): Promise<string> {
  const own = folderOf(flow);
  const { allowed_folders: allowed } = await aboutFolder("");
  const folder = allowed.some((top) => !top || `${own}/`.startsWith(`${top}/`)) ? own : allowed[0];
  if (folder === undefined) throw new Error("this server allows no folder for data files");
  return folder;
}

/** Uploads files from the user's machine, and adds a reader for each. */
export async function addUploadedReaders(flow: string, files: readonly File[], at: Point): Promise<void> {
  for (const file of await uploadAll(files, await uploadFolder(flow))) await addReader(flow, file, at).catch(complain);
}

export function pickFileToRead(flow: string, at?: Point): void {
  openFilePicker({ title: "Add a reader for a file", starts: [folderOf(flow)] }, (file) => addReader(flow, file, at));
}
