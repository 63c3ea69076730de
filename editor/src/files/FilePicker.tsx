/** A dialog that picks a file on the server, uploads one, or names a new one. */

import { Button, Combobox, Group, Text, useCombobox } from "@mantine/core";
import { type Icon, IconAsterisk, IconCornerLeftUp, IconFilePlus, IconUpload } from "@tabler/icons-react";
import { use, useEffect, useEffectEvent, useState } from "react";
import { EntryLabel } from "../data/EntryLabel";
import { aboutFolder, folderInWords, pathIn, useFolder } from "../data/folders";
import { uploadAll } from "../data/uploads";
import { folderOf, fromProject, within } from "../model/paths";
import { attempt } from "../ui/dialogs";
import { Failure } from "../ui/Failure";
import { chooseFile } from "../ui/files";
import { SearchInput } from "../ui/inputs";
import { Closing, openModal } from "../ui/modals";

interface Purpose {
  /** Whether the file is to be written, and so may be a new one. */
  isWritten?: boolean;
  /** Whether flows and scripts are offered too. */
  withCode?: boolean;
}

type OnPick = (file: string) => unknown;

/** The values of the options that are no entry of the folder. No entry's name starts with a dot. */
const [UP, TYPED] = ["..", "."];

function OwnOption({ value, icon: Icon, text }: { value: string; icon: Icon; text: string }) {
  return (
    <Combobox.Option value={value} className="option" py={5}>
      <Icon size={15} stroke={1.7} color="var(--dimmed)" />
      <Text size="xs" truncate>
        {text}
      </Text>
    </Combobox.Option>
  );
}

function FilePicker({ start, isWritten, withCode, onPick }: Purpose & { start: string; onPick: OnPick }) {
  const close = use(Closing);
  const [folder, setFolder] = useState(start);
  const [search, setSearch] = useState("");
  const { entries, about, error, isCurrent, parent, hasMore } = useFolder(folder, { search, with_code: withCode });
  const combobox = useCombobox({ opened: true });
  const typed = search.trim();
  const isNewName = isWritten && about?.may_add && !entries.some(({ name }) => name === typed);
  const isOffered = Boolean(typed) && (isWritten ? isNewName : typed.includes("*"));
  const selectFirst = useEffectEvent(() => combobox.selectFirstOption());
  useEffect(() => void selectFirst(), [folder, search, isCurrent, isOffered]);

  const pick = (file: string) => {
    close();
    attempt(() => onPick(file));
  };
  const open = (other: string) => {
    setFolder(other);
    setSearch("");
  };
  const submit = (value: string) => {
    const entry = entries.find(({ name }) => name === value);
    if (value === UP) open(parent);
    else if (value === TYPED) pick(typed.startsWith("/") ? typed : within(folder, typed));
    else if (entry) (entry.is_folder ? open : pick)(entry.path);
  };
  const upload = async (file: File) => (await uploadAll([file], folder)).forEach(pick);
  const label = isWritten ? "Type a new name, or search this folder" : "Search this folder";
  const status = hasMore
    ? "Search to see more of its files."
    : isCurrent && !entries.length && !isOffered && "No file.";
  return (
    <Combobox store={combobox} onOptionSubmit={submit}>
      <Combobox.EventsTarget withExpandedAttribute>
        <SearchInput
          size="sm"
          aria-label={label}
          placeholder={label}
          data-autofocus
          value={search}
          onChange={setSearch}
          onKeyDown={(event) => event.key === "Escape" && close()}
          // Until the server has searched, the first option is not one that matches.
          onKeyDownCapture={(event) => event.key === "Enter" && !isCurrent && !isOffered && event.stopPropagation()}
        />
      </Combobox.EventsTarget>
      <Combobox.Options tabIndex={0} aria-label="Files" className="scrolls" h="min(420px, 55vh)" mt="xs">
        {isOffered && (
          <OwnOption
            value={TYPED}
            icon={isWritten ? IconFilePlus : IconAsterisk}
            text={isWritten ? `Write to ${typed}` : `All files that match ${typed}`}
          />
        )}
        {folder && !search && <OwnOption value={UP} icon={IconCornerLeftUp} text={UP} />}
        {entries.map((entry) => (
          <Combobox.Option key={entry.path} value={entry.name} className="option" py={5}>
            <EntryLabel entry={entry} />
          </Combobox.Option>
        ))}
      </Combobox.Options>
      <Failure error={error} />
      <Group mt="xs" wrap="nowrap" mih={30}>
        <Text size="xs" c="dimmed" className="fill message" role="status">
          In {folderInWords(folder)} on the server. {status}
          {isWritten && about && !about.may_add && " Open a folder to name a new file."}
        </Text>
        {!isWritten && (
          <Button
            variant="default"
            flex="none"
            leftSection={<IconUpload size={15} />}
            disabled={!about?.may_add}
            onClick={() => attempt(() => chooseFile("").then(upload))}
          >
            Upload a file…
          </Button>
        )}
      </Group>
    </Combobox>
  );
}

async function firstListable(folders: readonly string[]): Promise<string> {
  for (const folder of new Set(folders)) if (!folder || (await aboutFolder(folder).catch(() => false))) return folder;
  return "";
}

/** Opens in the first of `starts` that can be listed. `act` gets the file's path from the project's folder. */
export function openFilePicker(
  { title, starts, ...purpose }: Purpose & { title: string; starts: string[] },
  act: OnPick,
) {
  void firstListable(starts).then((start) =>
    openModal({ title, size: "lg", children: <FilePicker start={start} {...purpose} onPick={act} /> }),
  );
}

/** Picks the value of a flow's path setting, starting in the folder of its `current` value. */
export function pickPath(
  { flow, current, isWritten }: { flow: string; current: string; isWritten: boolean },
  act: (path: string) => void,
): void {
  const starts = [...(current ? [folderOf(fromProject(flow, current))] : []), folderOf(flow)];
  const title = isWritten ? "Name the file to write" : "Pick a file";
  openFilePicker({ title, starts, isWritten, withCode: !isWritten }, (file) => act(pathIn(flow, file)));
}
