import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { use } from "react";
import { api, body } from "../api/client";
import { FormScope } from "../forms/scope";
import { inZone, ownZone } from "./times";
import "./overview.css";

function useScheduleTimes() {
  const { flow, flowRequest, step: path } = use(FormScope);
  // Within a subflow, the request is about the outer flow, and the step's name has the subflow's before it.
  const step = path?.split("/").at(-1);
  const [text] = useDebouncedValue(flowRequest?.flow === flow ? flowRequest.text : flowRequest?.subflows?.[flow], 150);
  return useQuery({
    queryKey: ["schedule times", flow, step, text],
    queryFn: ({ signal }) =>
      body(
        text == null
          ? api.GET("/api/schedules/{flow}", { params: { path: { flow }, query: { step } }, signal })
          : api.POST("/api/drafts/schedule", { body: { flow, text, step }, signal }),
      ),
    placeholderData: keepPreviousData,
    refetchInterval: 10_000,
    gcTime: 0,
  }).data;
}

/** The next times of the schedule in the form around it, in the user's zone and, if it differs, the schedule's. */
export function NextTimes() {
  const found = useScheduleTimes();
  const own = found && inZone(found.times);
  if (!own?.length) return null;
  const theirs = found?.zone ? inZone(found.times, found.zone) : undefined;
  const differs = theirs?.some((time, at) => time !== own[at]);
  return (
    <table className="next-times number">
      <caption>{found?.is_from_now ? "Next times, if it began now" : "Next times"}</caption>
      <thead>
        <tr>
          <th scope="col">Your time ({ownZone()})</th>
          {differs && <th scope="col">The schedule's ({found?.zone})</th>}
        </tr>
      </thead>
      <tbody>
        {own.map((time, at) => (
          <tr key={at}>
            <td>{time}</td>
            {differs && <td>{theirs?.[at]}</td>}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
