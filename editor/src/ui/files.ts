/** Files to and from the person's own machine. */

function follow(href: string, name: string): void {
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

export function download(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  follow(href, name);
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Has the browser save a route's answer, under the name that the server gives. It never passes through the page. */
export function downloadFrom(route: string, query: Record<string, string>): void {
  follow(`${route}?${new URLSearchParams(query).toString()}`, "");
}

function choose(options: { accept?: string; multiple?: boolean }): Promise<[File, ...File[]]> {
  const input = Object.assign(document.createElement("input"), { type: "file", ...options });
  return new Promise((resolve) => {
    input.addEventListener("change", () => {
      const [first, ...others] = input.files ?? [];
      if (first) resolve([first, ...others]);
    });
    input.click();
  });
}

/** It never resolves if none is chosen. */
export async function chooseFile(accept: string): Promise<File> {
  return (await choose({ accept }))[0];
}

/** It never resolves if none is chosen. */
export function chooseFiles(): Promise<File[]> {
  return choose({ multiple: true });
}
