import type { components } from "./schema";

export type Schemas = components["schemas"];

export type FlowRequest = Pick<Schemas["FlowRequest"], "flow" | "text" | "subflows">;
export type CheckResponse = Schemas["CheckResponse"];
export type Column = Schemas["Column"];
export type Finding = Schemas["Finding"];
export type FlowEntry = Schemas["FlowEntry"];
export type Page = Pick<Schemas["CapturedPage"], "fields" | "total" | "rows">;
export type Queue = Schemas["Queue"];
export type RunDetails = Schemas["RunDetails"];
export type RunReport = Schemas["RunReport"];
export type Samples = Schemas["Samples"];
export type SettingHelp = Schemas["SettingHelp"];
export type Shape = Schemas["Shape"];
export type StepHelp = Schemas["StepHelp"];
export type User = Schemas["User"];

/** Each type of step by its name. */
export type StepTypes = ReadonlyMap<string, StepHelp>;
