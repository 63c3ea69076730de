import { Combobox, Text, useCombobox } from "@mantine/core";
import { type ReactNode, use, useEffect, useEffectEvent, useState } from "react";
import { attempt } from "./dialogs";
import { SearchInput } from "./inputs";
import { Closing, openModal } from "./modals";
import { type Searchable, searched } from "./search";

export interface Choice extends Searchable {
  icon?: ReactNode;
}

const MOST_SHOWN = 200;

/** The keyword by which a search has found something. */
export function FoundAs({ keyword }: { keyword: string | undefined }) {
  return (
    keyword && (
      <Text span fz={12} fw={400} c="dimmed" ml={4}>
        “{keyword}”
      </Text>
    )
  );
}

interface Props {
  label: string;
  choices: readonly Choice[];
  onPick: (name: string) => unknown;
}

export function Picker({ label, choices, onPick }: Props) {
  const close = use(Closing);
  const [search, setSearch] = useState("");
  const combobox = useCombobox({ opened: true });
  const found = searched(choices, search);
  const selectFirst = useEffectEvent(() => combobox.selectFirstOption());
  useEffect(() => void selectFirst(), [search, choices]);
  return (
    <Combobox
      store={combobox}
      onOptionSubmit={(name) => {
        setSearch("");
        onPick(name);
      }}
    >
      <Combobox.EventsTarget withExpandedAttribute>
        <SearchInput
          size="sm"
          aria-label={label}
          placeholder={label}
          data-autofocus
          onKeyDown={(event) => event.key === "Escape" && close()}
          value={search}
          onChange={setSearch}
        />
      </Combobox.EventsTarget>
      <Combobox.Options tabIndex={0} aria-label={label} className="scrolls" h="min(420px, 55vh)" mt="xs">
        {found.slice(0, MOST_SHOWN).map(({ name, detail, icon, foundAs }) => (
          <Combobox.Option key={name} value={name} className="option" py={5}>
            {icon}
            <div className="fill">
              <Text size="xs" fw={detail ? 600 : 400} truncate>
                {name} <FoundAs keyword={foundAs} />
              </Text>
              <Text fz={12} c="dimmed" truncate>
                {detail}
              </Text>
            </div>
          </Combobox.Option>
        ))}
      </Combobox.Options>
      <Text size="xs" c="dimmed" role="status" pos="absolute" top={130} left={0} right={0} ta="center">
        {found.length ? "" : search ? "Nothing matches." : "There is nothing to choose from."}
      </Text>
    </Combobox>
  );
}

function Picking({ onPick, ...props }: Props) {
  const close = use(Closing);
  const picked = (name: string) => {
    close();
    attempt(() => onPick(name));
  };
  return <Picker {...props} onPick={picked} />;
}

export function pick(title: string, label: string, choices: readonly Choice[], act: (name: string) => unknown): void {
  openModal({ title, size: "lg", children: <Picking label={label} choices={choices} onPick={act} /> });
}
