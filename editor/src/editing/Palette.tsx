import { Text, Tooltip, UnstyledButton } from "@mantine/core";
import { useState } from "react";
import { useMay } from "../access/rights";
import { useStepTypes } from "../api/queries";
import { DRAGGED } from "../canvas/gestures";
import { SearchInput } from "../ui/inputs";
import { FoundAs } from "../ui/Picker";
import { searched } from "../ui/search";
import { StepIcon } from "../ui/StepIcon";
import { useOpenCanvas } from "./openCanvas";
import { stepChoices } from "./stepActions";

const FIRST_GROUPS = ["Rows", "Files"];

export function Palette() {
  const [search, setSearch] = useState("");
  const found = searched(stepChoices(useStepTypes(), useMay().runCode), search);
  const groups = [...Map.groupBy(found, ({ help }) => (search ? "Found" : help.group))];
  const add = (type: string | undefined) => type && useOpenCanvas.getState().canvas?.addStep(type);
  return (
    <div className="column">
      <SearchInput
        p={8}
        aria-label="Search the palette"
        value={search}
        onChange={setSearch}
        onKeyDown={(event) => event.key === "Enter" && search && add(found[0]?.name)}
      />
      <div className="fill scrolls" style={{ padding: "0 8px 8px" }}>
        {groups
          .toSorted(([a], [b]) => FIRST_GROUPS.indexOf(b) - FIRST_GROUPS.indexOf(a))
          .map(([group, steps]) => (
            <div key={group} role="group" aria-label={group}>
              <div className="heading">{group}</div>
              {steps.map(({ name, detail, help, foundAs }) => (
                <Tooltip key={name} label={detail} position="right" maw={300}>
                  <UnstyledButton
                    className="option"
                    draggable
                    onDragStart={(event) => event.dataTransfer.setData(DRAGGED.step, name)}
                    onClick={() => add(name)}
                  >
                    <StepIcon help={help} size={24} />
                    <Text span size="xs" truncate>
                      {name} <FoundAs keyword={foundAs} />
                    </Text>
                  </UnstyledButton>
                </Tooltip>
              ))}
            </div>
          ))}
        {!found.length && (
          <Text size="xs" c="dimmed" p={8}>
            No step matches.
          </Text>
        )}
      </div>
    </div>
  );
}
