/** The server's folders of data files. A path is absolute or starts at the project's folder, whose own path is empty. */

import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useInfiniteQuery } from "@tanstack/react-query";
import { useMemo } from "react";
import { api, body } from "../api/client";
import type { Schemas } from "../api/types";
import { folderOf, fromFlow, literally } from "../model/paths";

export type Entry = Pick<Schemas["FileDetails"], "name" | "path" | "is_folder"> & Partial<Schemas["FileDetails"]>;

export interface FolderView {
  search: string;
  order?: "name" | "newest";
  with_code?: boolean;
}

const POLL_INTERVAL = 3000;

function isAbsolute(path: string): boolean {
  return path.startsWith("/");
}

/** The text by which a flow's setting names that file. */
export function pathIn(flow: string, file: string): string {
  return literally(isAbsolute(file) ? file : fromFlow(flow, file));
}

export function folderInWords(folder: string): string {
  return folder ? `the folder ${folder}` : "the project's folder";
}

/** What the server says of a folder, with few of its entries. */
export function aboutFolder(path: string): Promise<Schemas["FolderPage"]> {
  return body(api.GET("/api/files/folder", { params: { query: { path, limit: 1 } } }));
}

/** The allowed folders that the project's listing does not lead to, as they are elsewhere or have not been made yet. */
function unlisted(allowed: readonly string[], listed: readonly Entry[]): Entry[] {
  return allowed
    .filter((path) => path && !listed.some(({ name }) => name === path.split("/")[0]))
    .map((path) => ({ name: path, path, is_folder: true }));
}

/** A folder's entries, which the server searches and gives page by page. */
export function useFolder(path: string, { search: typed, ...view }: FolderView) {
  const [debounced] = useDebouncedValue(typed, 150);
  const search = typed && debounced;
  const query = useInfiniteQuery({
    queryKey: ["files", path, search, view],
    queryFn: ({ pageParam: offset, signal }) =>
      body(api.GET("/api/files/folder", { params: { query: { path, search, offset, ...view } }, signal })),
    initialPageParam: 0,
    getNextPageParam: (page) => page.next_offset,
    placeholderData: keepPreviousData,
    // A large folder costs too much to list again and again.
    refetchInterval: ({ state }) => !search && state.data?.pages[0]?.next_offset === null && POLL_INTERVAL,
  });
  const { data, isPlaceholderData, error } = query;
  const about = error ? undefined : data?.pages[0];
  const isTop = !path && !search && !isPlaceholderData;
  const entries = useMemo(() => {
    // If files are added between two pages, both may have the same entry.
    const own = [...new Map(data?.pages.flatMap((page) => page.entries).map((each) => [each.path, each])).values()];
    return about ? [...(isTop ? unlisted(about.allowed_folders, own) : []), ...own] : [];
  }, [data, about, isTop]);
  const isAtAnEnd = about ? isAbsolute(path) && about.allowed_folders.includes(path) : true;
  return {
    entries,
    about,
    error,
    /** Whether the entries are those of this folder and this search. */
    isCurrent: Boolean(about) && !isPlaceholderData && search === typed,
    parent: isAtAnEnd ? "" : folderOf(path),
    hasMore: query.hasNextPage,
    showMore: query.fetchNextPage,
  };
}
