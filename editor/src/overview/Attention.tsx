import { Badge, Button, Group, Skeleton, Title } from "@mantine/core";
import { IconCircleCheck } from "@tabler/icons-react";
import { useState } from "react";
import type { FlowEntry } from "../api/types";
import { Failure } from "../ui/Failure";
import { counted, number } from "../ui/wording";
import { ProblemList } from "./ProblemList";
import { useProblems } from "./problems";

const SHOWN_AT_FIRST = 6;

/** The part of Home that lists the project's problems, or says that it has none. */
export function Attention({ flows }: { flows: FlowEntry[] }) {
  const { data: problems, error } = useProblems();
  const [isUnfolded, setUnfolded] = useState(false);
  if (error) return <Failure error={`What needs attention is not known: ${error.message}`} mb="lg" />;
  if (!problems) return <Skeleton h={40} mb="lg" />;
  if (!problems.length) {
    return (
      <div className="all-well" role="status">
        <IconCircleCheck size={18} aria-hidden />
        Nothing needs attention.
      </div>
    );
  }
  const errors = problems.filter(({ severity }) => severity === "error").length;
  const names = new Set(flows.map(({ flow }) => flow));
  return (
    <section className="attention" aria-label="Needs attention">
      <Group mb="xs" gap="xs">
        <Title order={2} size="h4">
          Needs attention
        </Title>
        <Group gap={6} role="status">
          {errors > 0 && <Badge color="red">{counted(errors, "error")}</Badge>}
          {errors < problems.length && <Badge color="yellow">{counted(problems.length - errors, "warning")}</Badge>}
        </Group>
        {problems.length > SHOWN_AT_FIRST && (
          <Button variant="subtle" ml="auto" aria-expanded={isUnfolded} onClick={() => setUnfolded(!isUnfolded)}>
            {isUnfolded ? "Show fewer" : `Show all ${number(problems.length)}`}
          </Button>
        )}
      </Group>
      <ProblemList
        problems={isUnfolded ? problems : problems.slice(0, SHOWN_AT_FIRST)}
        hasFile={(flow) => names.has(flow)}
      />
    </section>
  );
}
