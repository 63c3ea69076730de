import { Button, Text } from "@mantine/core";
import { IconChevronDown, IconChevronRight, IconTrash } from "@tabler/icons-react";
import { type ReactNode, use, useState } from "react";
import type { Finding, SettingHelp } from "../api/types";
import { settingOf } from "../model/findings";
import { get, inBrief, keys, type Mapping, put, texts, type Value } from "../model/tree";
import { NextTimes } from "../overview/NextTimes";
import { IconButton } from "../ui/IconButton";
import { Prose } from "../ui/Prose";
import { labelOf, told } from "../ui/wording";
import { FormScope, type ShapedProps } from "./scope";
import { ValueField } from "./ValueField";
import { defaultOf, isSingle, shortened, spelledOut } from "./values";
import "./forms.css";

interface Props {
  settings: SettingHelp[];
  value: Value;
  onChange: (value: Mapping) => void;
  /** The others are folded away, unless they are set. */
  isFirst?: (setting: SettingHelp) => boolean;
  /** One that serves a setting better than the usual one. */
  widget?: (props: ShapedProps) => ReactNode;
  /** Keys that are no settings, and no mistakes either. Unless set, no other key is looked at. */
  ownKeys?: string[];
}

/** The part of a setting that a fault is in, for a person: `fields.total` is "total", and `by[0]` is "Item 1". */
function partOf(setting: string | null): string {
  const part = setting?.replace(/^[^.[]*\.?/, "") ?? "";
  return part.replace(/^\[(\d+)\]/, (_, index) => `Item ${String(Number(index) + 1)}`);
}

export function Faults({ findings }: { findings: Finding[] }) {
  return findings.map(({ severity, setting, message, hint }, at) => (
    <div key={at} className="fault message" data-tone={severity}>
      <Prose text={told([partOf(setting), message].filter(Boolean).join(": "), hint)} />
    </div>
  ));
}

export function SettingsForm({ settings, value, onChange, isFirst = () => true, widget, ownKeys }: Props) {
  const scope = use(FormScope);
  const { findings, isReadOnly, flowRequest } = scope;
  const [setAtFirst] = useState(keys(value));
  const [isUnfolded, setUnfolded] = useState(false);
  const isShown = (setting: SettingHelp) => setting.required || isFirst(setting) || setAtFirst.includes(setting.name);
  const rest = settings.filter((setting) => !isShown(setting));
  const strays = ownKeys
    ? keys(value).filter((key) => !ownKeys.includes(key) && !settings.some(({ name }) => name === key))
    : [];
  const about = (name: string) => findings.filter((each) => ownKeys && settingOf(each) === name);

  const row = (setting: SettingHelp) => {
    const { name, description, required, shapes, examples } = setting;
    const own = get(value, name);
    const isWide = /^(list of )?mapping of|code/.test(setting.type);
    // A formula shows its own faults beside it.
    const isBeside = ({ excerpt }: Finding) =>
      flowRequest && excerpt && !setting.type.includes("function") && texts(own).some(Boolean);
    return (
      <div key={name} className="setting" data-wide={isWide || undefined} role="group" aria-label={labelOf(name)}>
        <div className="setting-words">
          <span className="setting-name" title={name}>
            {labelOf(name)}
            {required && <span aria-hidden> *</span>}
          </span>
          <span className="setting-help">
            <Prose text={description} />
          </span>
        </div>
        <div>
          <FormScope value={{ ...scope, setting: scope.setting ?? name }}>
            <ValueField
              label={labelOf(name)}
              setting={setting}
              shapes={shapes}
              widget={widget}
              placeholder={
                defaultOf(setting) ??
                (examples[0] && shapes.every(isSingle) && !isReadOnly
                  ? `Such as ${examples[0].replace(/^\|\s*/, "")}`
                  : undefined)
              }
              value={own}
              onChange={(now) => onChange(put(value, name, now))}
            />
          </FormScope>
          <Faults findings={about(name).filter((each) => !isBeside(each))} />
        </div>
      </div>
    );
  };

  const Chevron = isUnfolded ? IconChevronDown : IconChevronRight;
  return (
    <div className="settings">
      {strays.map((key) => (
        <div key={key} className="setting">
          <div className="setting-name message">{key}</div>
          <div className="value">
            <Text size="xs" className="fill mono message">
              {inBrief(get(value, key))}
            </Text>
            {!isReadOnly && (
              <IconButton
                icon={IconTrash}
                label={`Remove ${key}`}
                onClick={() => onChange(put(value, key, undefined))}
              />
            )}
          </div>
        </div>
      ))}
      {settings.filter(isShown).map(row)}
      {rest.length > 0 && (
        <div>
          <Button
            variant="subtle"
            px={6}
            leftSection={<Chevron size={14} />}
            aria-expanded={isUnfolded}
            onClick={() => setUnfolded(!isUnfolded)}
          >
            More settings
          </Button>
        </div>
      )}
      {rest.filter(({ name }) => isUnfolded || about(name).length || get(value, name) !== undefined).map(row)}
    </div>
  );
}

export function RecordInput({ label, setting, shape, value, onChange }: ShapedProps) {
  const { isReadOnly } = use(FormScope);
  const [isOpen, setOpen] = useState(false);
  if (value == null && !isOpen) {
    return (
      <Button variant="default" disabled={isReadOnly} aria-label={`Set ${label}`} onClick={() => setOpen(true)}>
        Set…
      </Button>
    );
  }
  const clear = () => {
    setOpen(false);
    onChange(undefined);
  };
  return (
    <div className="record">
      <SettingsForm
        settings={shape.settings}
        value={spelledOut(value, shape)}
        onChange={(now) => {
          setOpen(true);
          onChange(shortened(now, shape));
        }}
      />
      {setting.name === "schedule" && <NextTimes />}
      {!isReadOnly && (
        <Button variant="subtle" mt={6} px={6} aria-label={`Clear ${label}`} onClick={clear}>
          Clear
        </Button>
      )}
    </div>
  );
}
