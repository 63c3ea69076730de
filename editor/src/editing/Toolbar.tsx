import { Anchor, Button, Divider, Text } from "@mantine/core";
import {
  IconArrowBackUp,
  IconArrowForwardUp,
  IconCode,
  IconDots,
  IconHistory,
  IconPlayerPlay,
  IconRestore,
} from "@tabler/icons-react";
import { Fragment } from "react";
import { flowControls, Switch } from "../always-on/controls";
import { revert } from "../drafts/disk";
import { isUnsaved } from "../drafts/store";
import { fileActions } from "../files/actions";
import { stemOf } from "../model/paths";
import { get, textOf } from "../model/tree";
import { NextRun } from "../overview/NextRun";
import { useProblems } from "../overview/problems";
import { ActButton } from "../ui/ActButton";
import { attempt } from "../ui/dialogs";
import { IconButton } from "../ui/IconButton";
import { type Action, openMenu } from "../ui/menu";
import type { Surroundings } from "./menus";
import { linkToFlow } from "./nesting";
import { ProblemsButton } from "./ProblemsButton";

interface Props {
  around: Surroundings;
  isTextShown: boolean;
  onText: () => void;
  onDock: (part: string) => void;
}

function ActionButton({ action }: { action: Action | false }) {
  return (
    action &&
    action.icon && (
      <IconButton
        icon={action.icon}
        label={action.label.replace("…", "")}
        keys={action.keys}
        onClick={() => attempt(action.run)}
      />
    )
  );
}

export function Toolbar({ around: { session, commands, alwaysOn, configure }, isTextShown, onText, onDock }: Props) {
  const { flow, draft, may, nest, listed, drawing } = session;
  const { save, undo, redo, run, arrange, find, settings } = commands.ofFlow;
  const isAlwaysOn = session.isAlwaysOn || Boolean(alwaysOn?.is_running);
  const problems = useProblems(flow).data;
  const discarding = may.edit &&
    isUnsaved(draft) && { label: "Discard the changes", icon: IconRestore, run: () => revert(flow) };
  return (
    <div className="bar" role="toolbar" aria-label="Flow">
      {nest?.breadcrumbs.map((outer, at) => (
        <Fragment key={outer.flow}>
          <Anchor href={linkToFlow(outer.flow, nest.breadcrumbs.slice(0, at))} size="sm" className="title" truncate>
            {stemOf(outer.flow)}
          </Anchor>
          <span aria-hidden>›</span>
        </Fragment>
      ))}
      <Text component="h2" size="sm" fw={600} className="title" truncate title={flow} mr={4}>
        {textOf(get(drawing.tree, "name")) || stemOf(flow)}
      </Text>
      {save && (
        <>
          <ActButton variant="default" w={68} px={0} disabled={!isUnsaved(draft)} act={save.run}>
            {isUnsaved(draft) ? "Save" : "Saved"}
          </ActButton>
          <IconButton
            icon={IconArrowBackUp}
            label="Undo"
            keys="mod+Z"
            data-repeats
            disabled={!undo}
            onClick={undo ? undo.run : undefined}
          />
          <IconButton
            icon={IconArrowForwardUp}
            label="Redo"
            keys="mod+shift+Z"
            data-repeats
            disabled={!redo}
            onClick={redo ? redo.run : undefined}
          />
        </>
      )}
      <Divider orientation="vertical" my={8} />
      <ActionButton action={commands.atPoint().add} />
      <ActionButton action={arrange} />
      <ActionButton action={find} />
      <ActionButton action={settings} />
      <IconButton icon={IconCode} label="YAML" keys="Y" isOn={isTextShown} onClick={onText} />
      <Text size="xs" c="dimmed" className="fill" flex="1 0 auto" ta="right">
        <NextRun listed={listed} problems={problems} />
      </Text>
      <div className="actions">
        <ProblemsButton session={session} onClick={() => onDock("Problems")} />
        <IconButton icon={IconHistory} label="Runs of this flow" onClick={() => onDock("Runs")} />
        {isAlwaysOn ? (
          <Switch session={session} alwaysOn={alwaysOn} />
        ) : (
          run && (
            <Button leftSection={<IconPlayerPlay size={15} />} onClick={() => attempt(run.run)}>
              Run…
            </Button>
          )
        )}
        {may.operate && (
          <IconButton
            icon={IconDots}
            label="More"
            aria-haspopup="menu"
            onClick={(event) =>
              openMenu(event, flowControls(session, alwaysOn, configure), [
                discarding,
                ...(may.edit ? fileActions(flow) : []),
              ])
            }
          />
        )}
      </div>
    </div>
  );
}
