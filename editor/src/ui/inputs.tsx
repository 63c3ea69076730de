import { TextInput, type TextInputProps } from "@mantine/core";
import { IconSearch } from "@tabler/icons-react";

interface Props extends Omit<TextInputProps, "onChange"> {
  onChange: (text: string) => void;
}

export function SearchInput({ onChange, ...props }: Props) {
  return (
    <TextInput
      placeholder="Search"
      leftSection={<IconSearch size={14} />}
      {...props}
      onChange={(event) => onChange(event.target.value)}
    />
  );
}

/** For a new entry in a dialog. */
export function NameInput({ onChange, ...props }: Props) {
  return (
    <TextInput
      label="Name"
      data-autofocus
      autoComplete="off"
      {...props}
      onChange={(event) => onChange(event.target.value.trim())}
    />
  );
}
