/** What several features ask the server for. */

import { queryOptions, useQuery, useSuspenseQuery } from "@tanstack/react-query";
import { api, body, queries } from "./client";
import type { StepTypes } from "./types";

export const flowsQuery = queryOptions({
  queryKey: ["flows"],
  queryFn: () => body(api.GET("/api/flows")),
  refetchInterval: 2000,
});

export const projectQuery = queryOptions({ queryKey: ["project"], queryFn: () => body(api.GET("/api/project")) });

export const secretsQuery = queryOptions({ queryKey: ["secrets"], queryFn: () => body(api.GET("/api/secrets")) });

export function flowQuery(flow: string) {
  return queryOptions({
    queryKey: ["flow", flow],
    queryFn: () => body(api.GET("/api/flows/{flow}", { params: { path: { flow } } })),
  });
}

export function refresh(...queryKey: unknown[]): Promise<void> {
  return queries.invalidateQueries({ queryKey });
}

export function useStepTypes(): StepTypes {
  const queryFn = async () => new Map((await body(api.GET("/api/steps"))).map((help) => [help.type, help]));
  return useSuspenseQuery({ queryKey: ["steps"], queryFn, staleTime: Infinity }).data;
}

export function useServiceTypes() {
  const queryFn = () => body(api.GET("/api/service-types"));
  return useQuery({ queryKey: ["service types"], queryFn, staleTime: Infinity }).data ?? [];
}
