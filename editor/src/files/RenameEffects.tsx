import { Text } from "@mantine/core";
import { Fragment } from "react";
import type { Schemas } from "../api/types";
import { Failure } from "../ui/Failure";
import "./files.css";

function FileChange({ change: { file, to, replacements } }: { change: Schemas["FileChange"] }) {
  return (
    <div className="affected-file">
      <Text inherit fw={600} className="message">
        {file === to ? file : `${file} → ${to}`}
      </Text>
      {replacements.length > 0 && (
        <dl className="replacements">
          {replacements.map(({ where, old, new: now }, at) => (
            <Fragment key={at}>
              <dt className="message">{where}</dt>
              <dd className="message mono">
                {old && (
                  <>
                    <del>{old}</del> →{" "}
                  </>
                )}
                <ins>{now}</ins>
              </dd>
            </Fragment>
          ))}
        </dl>
      )}
    </div>
  );
}

/** What a rename will change in the project's files, and what it cannot change. */
export function RenameEffects({ effects: { files, notes } }: { effects: Schemas["RenameEffects"] }) {
  return (
    <>
      {files.length > 0 && (
        <div className="affected-files" role="region" aria-label="What will change" tabIndex={0}>
          {files.map((change) => (
            <FileChange key={change.file} change={change} />
          ))}
        </div>
      )}
      <Failure color="yellow" error={notes.length ? `Check these yourself:\n${notes.join("\n")}` : null} />
    </>
  );
}
