import { Button, Text } from "@mantine/core";
import { useCallbackRef } from "@mantine/hooks";
import { IconWand } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { use, useState } from "react";
import { useMay } from "../access/rights";
import { api, body } from "../api/client";
import { typeOf } from "../model/gates";
import { entries, get, type Mapping, type Pair, put, textOf, type Value } from "../model/tree";
import { Failure } from "../ui/Failure";
import { told } from "../ui/wording";
import { RecordTable } from "./RecordTable";
import { FormScope, type ShapedProps } from "./scope";

const KNOWN_BEFOREHAND = ["charset", "separator", "skip_rows", "sheet", "record", "infer"];
const OF_ONE_FILE = ["charset", "separator", "skip_rows", "sheet", "record", "decimal", "thousands", "quote", "escape"];

function columnOf({ key, value }: Pair): string {
  return (textOf(get(value, "column")) || key).toLowerCase();
}

/** A field that is declared already stays as it is, if the file has its column. */
function merged(step: Value, found: Value): Mapping {
  const own = entries(get(step, "fields"));
  const columns = entries(get(found, "fields")).map(columnOf);
  const kept = own.filter((pair) => columns.includes(columnOf(pair)) || /^\d+$/.test(columnOf(pair)));
  const isNew = (pair: Pair) => !kept.some((each) => each.key === pair.key || columnOf(each) === columnOf(pair));
  const fields = [...kept, ...entries(get(found, "fields")).filter(isNew)];
  const settings = entries(found).filter(({ key }) => key !== "path" && key !== "fields");
  const all = settings.reduce((now, { key, value }) => put(now, key, value), { entries: entries(step) });
  return put(all, "fields", fields.length ? { entries: fields } : undefined);
}

/** A reader's fields, which can be found from its file. */
export function FieldsInput({
  step,
  onStep,
  ...props
}: ShapedProps & { step: Value; onStep: (step: Mapping) => void }) {
  const { flow, asked, isReadOnly } = use(FormScope);
  const [type, path] = [typeOf(step), textOf(get(step, "path"))];
  const [before, setBefore] = useState(step);
  // What was set for another file says nothing of this one.
  const isOutdated = ({ key }: Pair) =>
    ![path, ""].includes(textOf(get(before, "path"))) &&
    OF_ONE_FILE.includes(key) &&
    textOf(get(before, key)) === textOf(get(step, key));
  const current = { entries: entries(step).filter((pair) => !isOutdated(pair)) };
  const detecting = useMutation({
    mutationFn: () => {
      const known = KNOWN_BEFOREHAND.map((key) => [key, textOf(get(current, key))] as const).filter(([, text]) => text);
      const text = asked?.flow === flow ? asked.text : asked?.subflows?.[flow];
      const format = type.replace("read_", "");
      return body(
        api.POST("/api/drafts/detect", {
          body: { flow, text, path, format, settings: Object.fromEntries(known), plain_names: true },
        }),
      );
    },
  });
  // It goes into the step as that is when the answer comes, and nowhere if the dialog has been closed.
  const take = useCallbackRef((found: Value) => {
    setBefore(merged(current, found));
    onStep(merged(current, found));
  });
  const canDetect = useMay().readData && type.startsWith("read_") && !isReadOnly;
  const columns = type.endsWith("fixed_width") ? ["start", "width", "type", "format"] : ["column", "type", "format"];
  return (
    <>
      <RecordTable {...props} columns={columns}>
        {canDetect && (
          <Button
            variant="light"
            leftSection={<IconWand size={14} />}
            disabled={!path}
            title={path ? undefined : "It needs a plain path."}
            loading={detecting.isPending}
            onClick={() => detecting.mutate(undefined, { onSuccess: ({ tree }) => take(tree) })}
          >
            Auto-detect fields
          </Button>
        )}
      </RecordTable>
      <Failure error={detecting.error} mt={6} />
      {detecting.data?.notes.map((note) => (
        <Text key={note} fz={12} c="dimmed" mt={4}>
          {told(note)}
        </Text>
      ))}
    </>
  );
}
