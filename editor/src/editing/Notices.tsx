import { Text } from "@mantine/core";
import type { ReactNode } from "react";
import { sendCommand } from "../always-on/commands";
import { changesInWords, restart } from "../always-on/restarting";
import { type AlwaysOnState, retryingSteps } from "../always-on/state";
import { keepMine, revert } from "../drafts/disk";
import { discard, undo } from "../drafts/store";
import { closeTab } from "../shell/tabs";
import { ActButton } from "../ui/ActButton";
import { number, sentence } from "../ui/wording";
import type { Session } from "./session";

const LONGEST_REASON = 300;

function Notice({ text, choices = {} }: { text: ReactNode; choices?: Record<string, (() => unknown) | false> }) {
  return (
    <div className="bar" role="status" style={{ background: "var(--warning-wash)", minHeight: 38, paddingBlock: 4 }}>
      <Text size="xs" className="fill message">
        {text}
      </Text>
      {Object.entries(choices).map(
        ([label, act]) =>
          act && (
            <ActButton key={label} variant="default" size="compact-sm" fz="xs" act={act}>
              {label}
            </ActButton>
          ),
      )}
    </div>
  );
}

/** It lies over the canvas, so that the text beside that stays where it is while it is typed. */
export function Unwritable({ session: { flow, draft } }: { session: Session }) {
  if (!draft.now.fault) return null;
  return (
    <div style={{ pointerEvents: "auto" }}>
      <Notice text={sentence(draft.now.fault)} choices={{ Undo: draft.past.length > 0 && (() => undo(flow)) }} />
    </div>
  );
}

/** What the person must know of a flow before they go on. */
export function Notices({
  session: { flow, draft, may, listed },
  alwaysOn,
}: {
  session: Session;
  alwaysOn: AlwaysOnState;
}) {
  const { conflict, isAtRisk } = draft;
  const drop = () => {
    closeTab({ kind: "flow", name: flow });
    discard(flow);
  };
  const [retrying, ...alsoRetrying] = retryingSteps(alwaysOn);
  const blocking = listed?.is_disabled || listed?.is_always_on ? [] : (alwaysOn?.disabled_steps ?? []);
  return (
    <>
      {conflict === "deleted" && (
        <Notice
          text="Its file has been deleted."
          choices={{ "Keep mine": may.edit && (() => keepMine(flow)), "Close it": drop }}
        />
      )}
      {conflict && conflict !== "deleted" && (
        <Notice
          text="Its file has changed on disk, and you have unsaved changes. If you keep yours, saving replaces the file."
          choices={{ "Keep mine": () => keepMine(flow), "Load the file": () => revert(flow) }}
        />
      )}
      {isAtRisk && (
        <Notice text="The browser's storage is too full to keep these changes. Save them before you leave the page." />
      )}
      {listed?.is_disabled && (
        <Notice
          text="This flow is disabled: it is not run, by hand or by its schedule."
          choices={{ Enable: may.operate && (() => sendCommand(flow, { verb: "enable" })) }}
        />
      )}
      {blocking.length > 0 && (
        <Notice
          text={`This flow cannot be run, by hand or by its schedule, while ${blocking.length > 1 ? "these steps are" : "this step is"} disabled: ${blocking.join(", ")}.`}
          choices={{ Enable: may.operate && (() => sendCommand(flow, { verb: "enable", steps: blocking })) }}
        />
      )}
      {retrying && (
        <Notice
          text={`Step ${retrying.step}${alsoRetrying.length ? ` (and ${number(alsoRetrying.length)} more)` : ""} keeps retrying: ${retrying.reason.split("\n", 1).join().slice(0, LONGEST_REASON)}`}
        />
      )}
      {alwaysOn?.is_outdated && (
        <Notice
          text={`It is still running with the old version of ${changesInWords(flow, alwaysOn.changes)}.`}
          choices={{ Restart: may.operate && (() => restart(flow)) }}
        />
      )}
    </>
  );
}
