/** What needs attention, as the server finds it. */

import { useQuery } from "@tanstack/react-query";
import { useEffect, useEffectEvent } from "react";
import { create } from "zustand";
import { api, body } from "../api/client";
import { refresh } from "../api/queries";
import type { Schemas } from "../api/types";

export type Problem = Schemas["FlowProblem"];

/** Those of one flow, or else of the whole project: errors first, and then the newest. */
export function useProblems(flow?: string) {
  return useQuery({
    queryKey: ["problems", flow],
    queryFn: () => body(api.GET("/api/problems", { params: { query: { flow } } })),
    refetchInterval: 2000,
  });
}

export async function dismiss(run_id: number): Promise<void> {
  await api.POST("/api/problems/dismiss", { body: { run_id } });
  await refresh("problems");
}

/** The problem whose link was followed, until its flow's tab has shown it. */
export const useWantedProblem = create<{ problem?: Problem }>(() => ({}));

/** Calls `show` once for a problem of this flow whose link was followed. */
export function useShowingProblem(flow: string, show: (problem: Problem) => void): void {
  const { problem } = useWantedProblem();
  const onWanted = useEffectEvent(show);
  useEffect(() => {
    if (problem?.flow !== flow) return;
    useWantedProblem.setState({ problem: undefined });
    onWanted(problem);
  }, [flow, problem]);
}
