/** Uploads data files, with their progress in a notification. */

import { Button, Group, Progress, Text } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { use } from "react";
import { api, ApiError, body } from "../api/client";
import { refresh } from "../api/queries";
import { baseName, within } from "../model/paths";
import { complain, tell } from "../ui/dialogs";
import { Closing, openModal, useModals } from "../ui/modals";
import { counted, size } from "../ui/wording";
import { folderInWords } from "./folders";

interface Target {
  path: string;
  replace: boolean;
}

function NameClash({ path, unused, onChoose }: { path: string; unused: string; onChoose: (target: Target) => void }) {
  const close = use(Closing);
  const choose = (target: Target) => {
    onChoose(target);
    close();
  };
  return (
    <>
      <Text size="sm" className="message">
        {path} is there already. If you keep both, yours is named {baseName(unused)}.
      </Text>
      <Group gap="xs" mt="lg" justify="end">
        <Button variant="default" onClick={close}>
          Cancel
        </Button>
        <Button variant="default" data-autofocus onClick={() => choose({ path: unused, replace: false })}>
          Keep both
        </Button>
        <Button color="red" onClick={() => choose({ path, replace: true })}>
          Replace
        </Button>
      </Group>
    </>
  );
}

/** Asks what to do about a name that is taken. Gives nothing if the dialog is dismissed. */
function askAboutClash(path: string, unused: string): Promise<Target | undefined> {
  return new Promise((resolve) => {
    const children = <NameClash path={path} unused={unused} onChoose={resolve} />;
    openModal({ title: `Replace ${baseName(path)}?`, children });
    const unsubscribe = useModals.subscribe(({ open }) => {
      if (open.some((each) => each.children === children)) return;
      unsubscribe();
      resolve(undefined);
    });
  });
}

function Sending({ file, sent, onCancel }: { file: File; sent: number; onCancel: () => void }) {
  return (
    <>
      <Progress my={6} value={(100 * sent) / (file.size || 1)} aria-label={`Upload of ${file.name}`} />
      <Group justify="space-between">
        <span className="number" aria-hidden>
          {size(sent)} of {size(file.size)}
        </span>
        <Button variant="subtle" size="compact-xs" onClick={onCancel}>
          Cancel
        </Button>
      </Group>
    </>
  );
}

/** Gives whether the file was sent, and not cancelled. Unlike `fetch`, XMLHttpRequest reports an upload's progress. */
function send(file: File, { path, replace }: Target): Promise<boolean> {
  const request = new XMLHttpRequest();
  const progress = (sent: number) => <Sending file={file} sent={sent} onCancel={() => request.abort()} />;
  const title = <span className="message">Uploading {file.name}</span>;
  const id = notifications.show({ title, message: progress(0), autoClose: false, withCloseButton: false });
  const warnOfLeaving = (event: Event) => event.preventDefault();
  window.addEventListener("beforeunload", warnOfLeaving);
  return new Promise<boolean>((resolve, reject) => {
    request.upload.onprogress = ({ loaded }) => notifications.update({ id, message: progress(loaded) });
    request.onabort = () => resolve(false);
    request.onerror = () => reject(new ApiError(0, `the upload of ${file.name} was cut short`));
    request.onload = () => {
      const { status } = request;
      const detail = (request.response as { detail?: string } | null)?.detail;
      if (status === 201) resolve(true);
      else reject(new ApiError(status, detail ?? `the server answered ${String(status)} to ${file.name}`));
    };
    request.open("PUT", `/api/files/content?${new URLSearchParams({ path, replace: String(replace) }).toString()}`);
    request.responseType = "json";
    request.send(file);
  }).finally(() => {
    notifications.hide(id);
    window.removeEventListener("beforeunload", warnOfLeaving);
  });
}

/** Gives the file's path on the server, or nothing if the user has cancelled. */
async function upload(file: File, folder: string): Promise<string | undefined> {
  const path = within(folder, file.name);
  // A browser shows no answer before it has sent the whole file, so a refusal is asked for first.
  const query = { path, size: file.size };
  const { unused_path } = await body(api.GET("/api/files/upload-check", { params: { query } }));
  const target = unused_path === null ? { path, replace: false } : await askAboutClash(path, unused_path);
  return target && (await send(file, target)) ? target.path : undefined;
}

/** Uploads files one after another, shows each failure, and gives the paths of those that have arrived. */
export async function uploadAll(files: readonly File[], folder: string): Promise<string[]> {
  const paths = [];
  for (const file of files) {
    const path = await upload(file, folder).catch(complain);
    if (path) paths.push(path);
    void refresh("files");
  }
  const what = paths.length > 1 ? counted(paths.length, "file") : baseName(paths[0] ?? "");
  if (what) tell(`Uploaded ${what} to ${folderInWords(folder)}.`);
  return paths;
}
