/** What the widgets for lists and mappings share. */

import { Button, Group } from "@mantine/core";
import { IconArrowDown, IconArrowUp, IconDotsVertical, IconDownload, IconPlus, IconTrash } from "@tabler/icons-react";
import { type ReactNode, use, useState } from "react";
import { flushSync } from "react-dom";
import type { Shape } from "../api/types";
import { unusedName } from "../model/tree";
import { tell } from "../ui/dialogs";
import { IconButton } from "../ui/IconButton";
import { openMenu } from "../ui/menu";
import { useCandidates } from "./candidates";
import { FormScope } from "./scope";
import { TextPicker } from "./Suggesting";

/** Use `generation` as each widget's key, so that its state does not pass to the member that takes its place. */
export function useRearranging<T>(change: (all: T[]) => void) {
  const [generation, setGeneration] = useState(0);
  const rearrange = (all: T[]) => {
    setGeneration(generation + 1);
    change(all);
  };
  return { generation, rearrange };
}

interface MenuProps<T> {
  label: string;
  all: T[];
  at: number;
  onChange: (all: T[]) => void;
}

export function MemberMenu<T>({ label, all, at, onChange }: MenuProps<T>) {
  if (use(FormScope).isReadOnly) return null;
  const rest = all.toSpliced(at, 1);
  const move = (to: number) => () => onChange(rest.toSpliced(to, 0, ...all.slice(at, at + 1)));
  return (
    <IconButton
      icon={IconDotsVertical}
      label={`Move or remove ${label}`}
      aria-haspopup="menu"
      onClick={(event) =>
        openMenu(event, [
          at > 0 && { label: "Move up", icon: IconArrowUp, run: move(at - 1) },
          at < rest.length && { label: "Move down", icon: IconArrowDown, run: move(at + 1) },
          { label: "Remove", icon: IconTrash, isDanger: true, run: () => onChange(rest) },
        ])
      }
    />
  );
}

interface AddingProps {
  label: string;
  /** What its button says. */
  verb?: string;
  onAdd: () => void;
  /** Adds the input's fields. */
  onFetch?: (names: string[]) => void;
  children?: ReactNode;
}

/** The last member's first input then gets the focus. */
export function Adding({ label, verb = "Add", onAdd, onFetch, children }: AddingProps) {
  const { fields, isReadOnly } = use(FormScope);
  if (isReadOnly) return null;
  const add = (button: HTMLElement) => {
    const list = button.closest(".members");
    flushSync(onAdd);
    const members = list?.querySelectorAll(":scope > .member, :scope > div > table > tbody > tr");
    const input = [...(members ?? [])].at(-1)?.querySelector<HTMLElement>("input, textarea, .cm-content");
    input?.focus();
    if (input instanceof HTMLInputElement) input.select();
  };
  return (
    <Group gap={6}>
      {children}
      <Button
        variant="default"
        leftSection={<IconPlus size={14} />}
        aria-label={`${verb} to ${label}`}
        onClick={(event) => add(event.currentTarget)}
      >
        {verb}
      </Button>
      {onFetch && (
        <Button
          variant="default"
          leftSection={<IconDownload size={14} />}
          disabled={!fields.length}
          title={fields.length ? undefined : "The fields of its input are not known yet."}
          onClick={() => onFetch(fields.map(({ name }) => name))}
        >
          Fetch fields
        </Button>
      )}
    </Group>
  );
}

interface KeyProps {
  label: string;
  name: string;
  /** All the mapping's keys. */
  taken: string[];
  /** Says which names to offer. */
  shape?: Shape | null;
  onChange: (name: string) => void;
}

/** While what is typed is empty or taken, the name is what it was before. */
export function KeyInput({ label, name, taken, shape, onChange }: KeyProps) {
  const [before, setBefore] = useState(name);
  const [refused, setRefused] = useState<string>();
  return (
    <TextPicker
      aria-label={label}
      value={refused ?? name}
      error={refused ? "It is there already." : undefined}
      shape={shape}
      leftOut={taken.filter((each) => each !== name)}
      onFocus={() => setBefore(name)}
      onBlur={() => {
        if (refused) tell(`The name ${refused} is taken, so ${name} was not renamed.`);
        setRefused(undefined);
      }}
      onChange={(typed) => {
        const isFree = typed && (typed === name || !taken.includes(typed));
        setRefused(isFree ? undefined : typed);
        const now = isFree ? typed : before;
        if (now !== name) onChange(now);
      }}
    />
  );
}

/** The name of a mapping's next key: the first field that it lacks if its keys must name fields, and else a new one. */
export function useNextKey({ key, members }: Shape, taken: string[]): string {
  const fields = useCandidates(key).candidates.map(({ name }) => name);
  const lacking = members[0]?.kind === "formula" ? undefined : fields.find((name) => !taken.includes(name));
  return lacking ?? unusedName("new", [...taken, ...use(FormScope).fields.map(({ name }) => name)]);
}
