/** A file is named from the project's folder, which is a run's working directory. In a flow, ./ is the flow's folder. */

export const FLOW_ENDING = /\.flow\.(ya?ml|json)$/i;

export function folderOf(file: string): string {
  return file.slice(0, Math.max(0, file.lastIndexOf("/")));
}

export function baseName(file: string): string {
  return file.slice(file.lastIndexOf("/") + 1);
}

export function within(folder: string, name: string): string {
  return folder ? `${folder}/${name}` : name;
}

/** Without its folder and its ending. */
export function stemOf(flow: string): string {
  return baseName(flow).replace(FLOW_ENDING, "");
}

export function endingOf(flow: string): string {
  return baseName(flow).slice(stemOf(flow).length);
}

/** The file for a name that was typed, which may lack its ending or have only a part of it. */
export function flowFileNamed(typed: string, ending = ".flow.yaml"): string {
  return FLOW_ENDING.test(typed) ? typed : typed.replace(/(\.flow|\.ya?ml|\.json)$/i, "") + ending;
}

export function isNear(path: string): boolean {
  return /^\.\.?\//.test(path);
}

/** What a path in that flow names. */
export function fromProject(flow: string, path: string): string {
  if (!isNear(path)) return path;
  const parts: string[] = [];
  for (const part of within(folderOf(flow), path).split("/")) {
    if (part === ".." && parts.length && parts.at(-1) !== "..") parts.pop();
    else if (part !== ".") parts.push(part);
  }
  return parts.join("/");
}

/** How that flow names a file. */
export function fromFlow(flow: string, file: string): string {
  const [here, there] = [folderOf(flow).split("/").filter(Boolean), file.split("/")];
  let shared = 0;
  while (shared < here.length && shared < there.length - 1 && here[shared] === there[shared]) shared++;
  const path = "../".repeat(here.length - shared) + there.slice(shared).join("/");
  return path.startsWith("../") ? path : `./${path}`;
}

/** So that no part of it is taken for a parameter. */
export function literally(path: string): string {
  return path.replaceAll("$(", () => "$$(");
}
