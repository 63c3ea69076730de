import { CloseButton, MultiSelect, Text, TextInput } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useMay } from "../access/rights";
import { api, body } from "../api/client";
import { projectQuery, refresh, useStepTypes } from "../api/queries";
import type { Schemas } from "../api/types";
import { unsavedFlows } from "../drafts/store";
import { typeOf } from "../model/gates";
import { declaredParameters, type Parameter, parametersNamed } from "../model/parameters";
import { stemOf } from "../model/paths";
import { flowsNamed } from "../model/steps";
import { entries, get, inBrief, type Mapping, sole, textOf } from "../model/tree";
import { openTab } from "../shell/tabs";
import { Failure } from "../ui/Failure";
import { DialogForm } from "../ui/Form";
import { openModal } from "../ui/modals";
import { type Capture, CaptureInput, MoreOptions } from "./MoreOptions";

type CallArguments = Required<Pick<Schemas["RunRequest"], "parameters" | "parameter_sets">>;
type KeptArguments = Pick<Schemas["FlowCommand"], "kept_parameters" | "keeps_parameter_sets">;

interface Options {
  verb?: string;
  /** Unless it is about the whole flow. */
  title?: string;
  /** Saves the flow, and goes on unless that is refused. */
  first?: (then: () => unknown) => unknown;
  /** In place of a run to the end. */
  act?: (callArguments: CallArguments & KeptArguments) => unknown;
  /** What the user should know before they go on. */
  note?: string;
  /** The last always-on start. Whatever the user leaves as it was then, the server takes from its own record. */
  last?: Schemas["LastStart"];
}

interface Chosen {
  values: Map<string, string>;
  sets: string[];
  capture: Capture;
  cluster: string;
}

const USUAL_CAPTURE = 1000;
const NOTHING_CHOSEN: Chosen = { values: new Map(), sets: [], capture: USUAL_CAPTURE, cluster: "" };

/** What was last given for each flow, until the page is left. */
const given = new Map<string, Chosen>();

function RunForm({ flow, tree, verb = "Run", first, act, note, last }: Options & { flow: string; tree: Mapping }) {
  const project = useQuery(projectQuery).data;
  const may = useMay();
  const [chosen, setChosen] = useState(
    last ? { ...NOTHING_CHOSEN, sets: last.parameter_sets } : (given.get(flow) ?? NOTHING_CHOSEN),
  );
  const lastValues = new Map(Object.entries(last?.parameters ?? {}));
  const kept = [...lastValues.keys()].filter((name) => !chosen.values.has(name));
  const keepsSets = chosen.sets.length > 0 && chosen.sets === last?.parameter_sets;
  const setValue = (name: string, value: string) =>
    setChosen({ ...chosen, values: new Map(chosen.values).set(name, value) });
  const declared = declaredParameters(tree);
  const others = [...new Set([...parametersNamed(tree), ...lastValues.keys()])].filter(
    (name) => !declared.some((each) => each.name === name),
  );
  const parameters: Parameter[] = [
    ...declared,
    ...others.map((name) => ({ name, type: "", description: "", default: undefined })),
  ];
  const sets = Object.keys(project?.parameter_sets ?? {});
  // Every project has the sets of the service accounts, which only a flow that calls the server has a use for.
  const areSetsUseful =
    entries(get(project?.tree, "parameter_sets")).length > 0 || parameters.some(({ name }) => name === "token_url");

  const types = useStepTypes();
  const parts = entries(get(tree, "steps")).flatMap(({ value }) => flowsNamed(flow, value, types.get(typeOf(value))));
  // Any other may be a part of one of its parts.
  const unsaved = unsavedFlows().filter((each) => (each === flow ? !first : parts.length));

  const usual = ({ name, default: own }: Parameter) => {
    const layers = [
      ...chosen.sets.toReversed().map((set) => get(project?.tree, "parameter_sets", set, name)),
      get(project?.tree, "parameters", name),
      own,
    ];
    const value = layers.find((each) => each !== undefined);
    const isOfAccount = chosen.sets.some((set) => Object.hasOwn(project?.parameter_sets[set] ?? {}, name));
    if (value === undefined) return isOfAccount ? "From the set" : "It needs a value";
    return sole(value, "secret") ? `The secret ${textOf(sole(value, "secret"))}` : inBrief(value) || "nil";
  };
  const start = async () => {
    const typed = parameters.flatMap(({ name }) =>
      chosen.values.get(name) ? [[name, chosen.values.get(name)] as const] : [],
    );
    const callArguments = { parameters: Object.fromEntries(typed), parameter_sets: chosen.sets };
    if (act) {
      const ownSets = keepsSets ? [] : chosen.sets;
      return act({ ...callArguments, parameter_sets: ownSets, kept_parameters: kept, keeps_parameter_sets: keepsSets });
    }
    given.set(flow, chosen);
    const [capture, cluster] = [chosen.capture, chosen.cluster.trim() || null];
    const run = await body(api.POST("/api/runs", { body: { flow, capture, cluster, ...callArguments } }));
    void refresh("runs");
    openTab("run", run.run_id);
  };
  const setsInput = sets.length > 0 && (
    <MultiSelect
      label="Parameter sets"
      placeholder={chosen.sets.length ? undefined : "None"}
      data={sets}
      value={chosen.sets}
      onChange={(now) => setChosen({ ...chosen, sets: now })}
    />
  );
  const rareSets = !areSetsUseful && setsInput;

  return (
    <DialogForm
      verb={first && unsavedFlows().includes(flow) ? `Save and ${verb.toLowerCase()}` : verb}
      act={() => (first ? first(start) : start())}
      isFirst
    >
      {unsaved.length > 0 && (
        <Failure
          color="yellow"
          error={`A run takes files as they are saved. These have unsaved changes: ${unsaved.join(", ")}`}
        />
      )}
      {note && <Text size="sm">{note}</Text>}
      <Text size="xs" c="dimmed">
        {parameters.length ? "A parameter that is left empty has the value shown." : "This flow has no parameters."}
        {(keepsSets || kept.length > 0) && " The choices of the last start are filled in."}
        {(keepsSets || kept.length > 0) &&
          may.runCode &&
          last?.confined_by &&
          ` They were made by ${last.confined_by}, so the flow stays confined unless you enter them yourself.`}
      </Text>
      {parameters.map((parameter) => (
        <TextInput
          key={parameter.name}
          label={parameter.name}
          description={[
            parameter.description,
            parameter.type === "path" ? "A path from the project's folder" : parameter.type,
          ]
            .filter(Boolean)
            .join(" · ")}
          placeholder={kept.includes(parameter.name) ? "As at the last start (hidden)" : usual(parameter)}
          value={chosen.values.get(parameter.name) ?? lastValues.get(parameter.name) ?? ""}
          onChange={(event) => setValue(parameter.name, event.target.value)}
          rightSectionPointerEvents="all"
          rightSection={
            kept.includes(parameter.name) && (
              <CloseButton
                size="sm"
                aria-label={`Clear ${parameter.name}`}
                onClick={() => setValue(parameter.name, "")}
              />
            )
          }
        />
      ))}
      {areSetsUseful && setsInput}
      {project && (!act || rareSets) && (
        <MoreOptions
          isSet={Boolean(rareSets && chosen.sets.length) || chosen.capture !== USUAL_CAPTURE || chosen.cluster !== ""}
        >
          {rareSets}
          {!act && <CaptureInput value={chosen.capture} onChange={(capture) => setChosen({ ...chosen, capture })} />}
          {!act && may.runCode && (
            <TextInput
              label="Cluster"
              description="Such as tls://scheduler:8786 or local:4"
              placeholder="None: it runs on the server's machine"
              value={chosen.cluster}
              onChange={(event) => setChosen({ ...chosen, cluster: event.target.value })}
            />
          )}
        </MoreOptions>
      )}
    </DialogForm>
  );
}

export function askToRun(flow: string, tree: Mapping, options: Options = {}): void {
  openModal({
    title: options.title ?? `${options.verb ?? "Run"} ${textOf(get(tree, "name")) || stemOf(flow)}`,
    size: 480,
    children: <RunForm flow={flow} tree={tree} {...options} />,
  });
}
