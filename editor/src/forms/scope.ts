import { createContext } from "react";
import type { FlowRequest, Column, Finding, Samples, SettingHelp, Shape } from "../api/types";
import type { Value } from "../model/tree";

/** What a form's widgets know of the place where their settings are. */
export interface Scope {
  /** The flow that paths are written in. */
  flow: string;
  /** What to ask the server about. It is missing where formulas cannot be checked. */
  flowRequest?: FlowRequest;
  /** The step's name in that, and the gate whose fields formulas see. */
  step?: string;
  gate?: string;
  fields: Column[];
  /** The fields at each of the step's input gates, where they are known. */
  inputs?: ReadonlyMap<string, Column[]>;
  /** All the step's settings, and the name of the one that the widget is part of. */
  settings?: Value;
  setting?: string;
  samples?: Samples;
  findings: Finding[];
  /** Each one's type by its name. */
  services: ReadonlyMap<string, string>;
  isReadOnly?: boolean;
}

/** For a form that nothing checks, and that has no rows or services around it. */
export function bareScope(flow: string, isReadOnly = false): Scope {
  return { flow, fields: [], findings: [], services: new Map(), isReadOnly };
}

/** For a request about the flow that paths are written in, which may be a subflow of the one that is checked. */
export function ownFlow({ flow, flowRequest }: Scope): FlowRequest {
  return { flow, text: flowRequest?.flow === flow ? flowRequest.text : flowRequest?.subflows?.[flow] };
}

export const FormScope = createContext(bareScope(""));

export interface WidgetProps {
  /** For those who cannot see where it stands. */
  label: string;
  setting: SettingHelp;
  value: Value;
  onChange: (value: Value) => void;
  placeholder?: string;
}

export interface ShapedProps extends WidgetProps {
  shape: Shape;
}
