import { Anchor, Button, Text } from "@mantine/core";
import { useCallbackRef } from "@mantine/hooks";
import { IconWand } from "@tabler/icons-react";
import { useMutation } from "@tanstack/react-query";
import { use, useState } from "react";
import { useMay } from "../access/rights";
import { api, body } from "../api/client";
import { entries, get, type Mapping, type Pair, textOf, type Value } from "../model/tree";
import { Failure } from "../ui/Failure";
import { counted, told } from "../ui/wording";
import { columnOf, readAs, type Retyped, withDetected, withoutOutdated } from "./detected";
import { RecordTable } from "./RecordTable";
import { FormScope, ownFlow, type ShapedProps } from "./scope";

const KNOWN_BEFOREHAND = ["charset", "separator", "skip_rows", "sheet", "record", "infer"];
const MOST_LISTED = 8;

interface Props extends ShapedProps {
  step: Value;
  onStep: (step: Mapping) => void;
  /** The format of the step's file. Without one, nothing can be detected. */
  format: string | null | undefined;
}

function inWords(retyped: Retyped[]): string {
  const changes = retyped.map(({ name, before, now }) => `${name} from ${readAs(before)} to ${readAs(now)}`);
  const rest = changes.length > MOST_LISTED ? [`and ${counted(changes.length - MOST_LISTED, "other field")}`] : [];
  return `Changed ${[...changes.slice(0, MOST_LISTED), ...rest].join(", ")}.`;
}

/** A reader's fields, which can be found from its file. */
export function FieldsInput({ step, onStep, format, ...props }: Props) {
  const scope = use(FormScope);
  const path = textOf(get(step, "path"));
  const [before, setBefore] = useState(step);
  const [retyped, setRetyped] = useState<Retyped[]>([]);
  // A type that was chosen here, for the table that the step still reads, outlasts detection.
  const table = JSON.stringify(["path", "sheet", "record"].map((key) => get(step, key)));
  const [chosen, setChosen] = useState({ table, columns: new Set<string>() });
  const settled = chosen.table === table ? chosen.columns : new Set<string>();
  const change = (now: Value) => {
    const had = new Map(entries(props.value).map((pair) => [columnOf(pair), readAs(pair.value)]));
    const changed = entries(now).filter((pair) => had.get(columnOf(pair)) !== readAs(pair.value));
    setChosen({ table, columns: new Set([...settled, ...changed.map(columnOf)]) });
    setRetyped([]);
    props.onChange(now);
  };
  const restore = () => {
    const declared = new Map(retyped.map(({ name, before: value }) => [name, value]));
    const restored = ({ key, value }: Pair) => ({ key, value: declared.get(key) ?? value });
    change({ entries: entries(props.value).map(restored) });
  };

  const detect = (isAnew: boolean) => {
    const known = entries(withoutOutdated(step, isAnew && before)).filter(
      ({ key, value }) => KNOWN_BEFOREHAND.includes(key) && textOf(value),
    );
    const settings = Object.fromEntries(known.map(({ key, value }) => [key, textOf(value)]));
    const request = { ...ownFlow(scope), path, format, settings, plain_names: true };
    return body(api.POST("/api/drafts/detect", { body: request })).then((found) => ({ ...found, isAnew }));
  };
  const detecting = useMutation({
    mutationFn: async () => {
      const isSameFile = [path, ""].includes(textOf(get(before, "path")));
      // Another file may be unreadable without what is set, such as the name of one of its sheets.
      const found = await (isSameFile ? detect(false) : detect(true).catch(() => detect(false)));
      // With the separator of another file, a whole line is one field.
      const isOneField = entries(get(found.tree, "fields")).length === 1;
      return isOneField && !found.isAnew && get(step, "separator") != null ? detect(true) : found;
    },
  });
  // It goes into the step as that is when the answer comes, and nowhere if the dialog has been closed.
  const take = useCallbackRef(({ tree, isAnew }: { tree: Value; isAnew: boolean }) => {
    // A sheet's empty columns are not among the fields that are found.
    const now = withDetected(withoutOutdated(step, isAnew && before), tree, {
      settled,
      hasAllColumns: format === "csv",
    });
    setBefore(now.step);
    setRetyped(now.retyped);
    onStep(now.step);
  });
  const canDetect = useMay().readData && format && !scope.isReadOnly;
  const hasWidths = (format ?? textOf(get(step, "format"))) === "fixed_width";
  const columns = hasWidths ? ["start", "width", "type", "format"] : ["column", "type", "format"];
  return (
    <>
      <RecordTable {...props} onChange={change} columns={columns}>
        {canDetect && (
          <Button
            variant="light"
            leftSection={<IconWand size={14} />}
            disabled={!path}
            title={path ? undefined : "It needs a plain path."}
            loading={detecting.isPending}
            onClick={() => detecting.mutate(undefined, { onSuccess: take })}
          >
            Auto-detect fields
          </Button>
        )}
      </RecordTable>
      <Failure error={detecting.error} mt={6} />
      {retyped.length > 0 && (
        <Text fz={12} mt={4} role="status">
          {inWords(retyped)}{" "}
          <Anchor component="button" inherit fw={600} underline="always" onClick={restore}>
            Keep the previous types
          </Anchor>
        </Text>
      )}
      {detecting.data?.notes.map((note) => (
        <Text key={note} fz={12} c="dimmed" mt={4}>
          {told(note)}
        </Text>
      ))}
    </>
  );
}
