/** What can be done to a flow's file as a whole. */

import { IconCopy, IconDownload, IconPencil, IconTrash } from "@tabler/icons-react";
import { api, ApiError, body } from "../api/client";
import { refresh } from "../api/queries";
import type { Schemas } from "../api/types";
import { createFlow, fileOf, openDraft } from "../drafts/disk";
import { discard, draftOf, synced, unsavedFlows } from "../drafts/store";
import { confirmWrite } from "../drafts/confirmWrite";
import { baseName, endingOf, flowFileNamed, folderOf, stemOf, within } from "../model/paths";
import { closeTab, openTab } from "../shell/tabs";
import { ask, confirm, tell } from "../ui/dialogs";
import { chooseFile, download } from "../ui/files";
import type { Action } from "../ui/menu";
import { confirmSave } from "./confirmSave";
import { askFlowName } from "./RenameFlow";
import { confirmDeletion } from "./Usages";

type Bundle = Schemas["Bundle"];

const MOST_MEGABYTES = 40;

export function newFlow(folder: string): void {
  const file = (typed: string) => within(folder, flowFileNamed(typed));
  ask({
    title: "Make a flow",
    label: "Name",
    verb: "Make it",
    note: (typed) => (typed ? `Its file will be ${file(typed)}.` : "A name such as sales/daily puts it in a folder."),
    act: async (typed) => {
      await createFlow(file(typed));
      openTab("flow", file(typed));
    },
  });
}

/** In the same folder, where its paths mean the same. */
function copyFlow(flow: string): void {
  const file = (typed: string) => within(folderOf(flow), flowFileNamed(typed, endingOf(flow)));
  ask({
    title: `Copy ${baseName(flow)}`,
    label: "Name",
    verb: "Copy",
    initial: `${stemOf(flow)}_copy`,
    note: () => "If it has a schedule, the copy is run on that too.",
    fault: (typed) => (typed.includes("/") ? "A copy stays in its folder, where its paths mean the same." : undefined),
    act: async (typed) => {
      await openDraft(flow);
      await synced(flow);
      await confirmWrite(flow, () =>
        createFlow(file(typed), draftOf(flow)?.now.text).then(() => openTab("flow", file(typed))),
      );
    },
  });
}

function deleteFlow(flow: string): void {
  confirmDeletion({
    what: baseName(flow),
    subject: { kind: "flow", name: flow },
    loss: "Its file is deleted for good. Its runs stay in the history.",
    consequence: "These will fail without it.",
    remove: async () => {
      const file = await fileOf(flow);
      if (file) await api.DELETE("/api/flows/{flow}", { params: { path: { flow }, query: { version: file.version } } });
      closeTab({ kind: "flow", name: flow });
      discard(flow);
      await refresh("flows");
    },
  });
}

export async function downloadFlow(flow: string): Promise<void> {
  const saved = async () => {
    const bundle = await body(api.GET("/api/bundles/{flow}", { params: { path: { flow } } }));
    const unsaved = unsavedFlows().filter((each) => Object.hasOwn(bundle.files, each));
    if (unsaved.length) throw new Error(`it has parts with unsaved changes: ${unsaved.join(", ")}\nSave those first.`);
    download(`${stemOf(flow)}.bundle.json`, new Blob([JSON.stringify(bundle, null, 2)], { type: "application/json" }));
    if (bundle.left_out?.length) tell(bundle.left_out.join("\n"), "Left out of the download");
  };
  if (!unsavedFlows().includes(flow)) return saved();
  const both = () => openDraft(flow).then(() => confirmSave(flow, saved));
  confirm("Save it first?", "A download holds what has been saved.", "Save and download", both, false);
}

async function textOf(file: File): Promise<string> {
  if (file.size > MOST_MEGABYTES * 1e6) throw new Error(`${file.name} is too large to be a flow or a bundle`);
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is not UTF-8 text\nChoose a flow's YAML or JSON file, or a bundle.`);
  }
}

function bundleIn(text: string): Bundle | undefined {
  try {
    const found = JSON.parse(text) as Partial<Bundle> | null;
    return found?.headrace_bundle ? (found as Bundle) : undefined;
  } catch {
    return undefined;
  }
}

/** Nothing is replaced, and the server disables each flow that it writes. `then` is given the uploaded flow. */
export async function uploadFlow(folder: string, then: (flow: string) => unknown): Promise<void> {
  const file = await chooseFile(".yaml,.yml,.json");
  const text = await textOf(file);
  const send = async (bundle: Bundle, into: string) => {
    const done = await body(api.POST("/api/bundles", { body: { bundle, folder: into } }));
    const notes = [
      done.written.length ? "It is not run by itself until you enable it." : "It was there already.",
      done.missing_secrets.length && `It needs these secrets: ${done.missing_secrets.join(", ")}.`,
      bundle.services?.length && `It needs these services: ${bundle.services.join(", ")}.`,
    ];
    tell(notes.filter(Boolean).join("\n"), `Uploaded ${done.flow}`);
    await refresh("flows");
    await then(done.flow);
  };
  const onClash = (question: Pick<Parameters<typeof ask>[0], "title" | "label" | "initial" | "note" | "act">) => {
    return (error: unknown) => {
      if (!(error instanceof ApiError && error.status === 409)) throw error;
      ask({ verb: "Upload", ...question });
    };
  };

  const bundle = bundleIn(text);
  if (bundle) {
    return send(bundle, folder).catch(
      onClash({
        title: "Upload it elsewhere",
        label: "Folder",
        initial: within(folder, "uploaded"),
        note: () => "Some of its files are there already, and differ. None is replaced.",
        act: (into) => send(bundle, into),
      }),
    );
  }
  // A browser saves a second download of a.flow.yaml as "a.flow (1).yaml".
  const name = flowFileNamed(
    file.name.replace(/ ?\(\d+\)(?=\.\w+$)/, ""),
    /\.json$/i.test(file.name) ? ".flow.json" : undefined,
  );
  const sendAs = (flow: string) => send({ headrace_bundle: 1, flow, files: { [flow]: text } }, folder);
  return sendAs(name).catch(
    onClash({
      title: "Upload it under another name",
      label: "Name",
      initial: `${stemOf(name)}_uploaded`,
      note: () => `${within(folder, name)} is there already, and differs. It is not replaced.`,
      act: (typed) => sendAs(flowFileNamed(typed, endingOf(name))),
    }),
  );
}

export function fileActions(flow: string): Action[] {
  return [
    { label: "Rename or move…", icon: IconPencil, run: () => askFlowName(flow) },
    { label: "Make a copy…", icon: IconCopy, run: () => copyFlow(flow) },
    { label: "Download as JSON", icon: IconDownload, run: () => downloadFlow(flow) },
    { label: "Delete the file…", icon: IconTrash, isDanger: true, run: () => deleteFlow(flow) },
  ];
}
