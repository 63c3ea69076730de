import { Button, SegmentedControl, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { type ReactNode, use, useState } from "react";
import type { Schemas } from "../api/types";
import { Rows } from "../rows/Rows";
import { attempt } from "../ui/dialogs";
import { Empty, Loading } from "../ui/Empty";
import { Failure } from "../ui/Failure";
import type { Action } from "../ui/menu";
import { Closing, openModal } from "../ui/modals";
import { counted, told } from "../ui/wording";
import "./data.css";

type Preview = Schemas["FilePreview"];

interface Props {
  path: string;
  /** What is known of the file, such as its size. */
  facts: string[];
  load: () => Promise<Preview>;
  /** Each is a button, which closes the dialog. */
  actions: Action[];
}

function inWords({ reader, total, is_complete }: Preview, isText: boolean): string | false {
  if (isText) return "at most the first 100 lines";
  return reader !== null && `${is_complete ? "" : "the first "}${counted(total, "row")}, as ${reader} gives them`;
}

function contentOf(preview: Preview, isText: boolean): ReactNode {
  if (isText)
    return (
      <pre className="file-text mono scrolls" tabIndex={0} role="region" aria-label="The file's text">
        {preview.text}
      </pre>
    );
  if (preview.reader) return <Rows label="The file's rows" first={preview} whenEmpty="It has fields, but no rows." />;
  const text = preview.text === "" ? "The file is empty." : "This file could be read neither as a table nor as text.";
  return <Empty title="Nothing to show" text={text} />;
}

function FilePreview({ path, facts, load, actions }: Props) {
  const close = use(Closing);
  const [form, setForm] = useState("Rows");
  const { data, error } = useQuery({
    queryKey: ["file preview", path],
    queryFn: load,
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
  const isText = Boolean(data?.text) && (!data?.reader || form === "Text");
  const button = ({ label, icon: Icon, isDanger, run }: Action) => (
    <Button
      key={label}
      variant="default"
      c={isDanger ? "var(--bad)" : undefined}
      leftSection={Icon && <Icon size={15} />}
      onClick={() => {
        close();
        attempt(run);
      }}
    >
      {label}
    </Button>
  );
  return (
    <div className="column">
      <div className="bar file-bar">
        {data?.reader && data.text && (
          <SegmentedControl aria-label="Show" flex="none" data={["Rows", "Text"]} value={form} onChange={setForm} />
        )}
        <Text size="xs" c="dimmed" className="fill" role="status" truncate>
          {[...facts, data && inWords(data, isText)].filter(Boolean).join(" · ")}
        </Text>
        {actions.map(button)}
      </div>
      <div className="fill">
        {error ? <Failure error={error} m="md" /> : data ? contentOf(data, isText) : <Loading />}
      </div>
      {data && data.notes.length > 0 && (
        <div className="file-notes message scrolls" tabIndex={0} role="note">
          {data.notes.map((note) => told(note)).join("\n")}
        </div>
      )}
    </div>
  );
}

export function showPreview(props: Props): void {
  openModal({
    title: props.path,
    size: "min(1100px, 94vw)",
    styles: { body: { padding: 0, height: "min(640px, 90vh - 62px)" } },
    children: <FilePreview {...props} />,
  });
}
