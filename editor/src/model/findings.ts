import type { Finding } from "../api/types";

/** The step of this flow that a finding is about, or inside of. */
export function stepOf({ step }: Finding): string | undefined {
  return step?.split("/")[0];
}

/** The setting that a finding is about, or inside of. */
export function settingOf({ setting }: Pick<Finding, "setting">): string | undefined {
  return setting?.split(/[.[]/)[0];
}
