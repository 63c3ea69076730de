import { useMutation } from "@tanstack/react-query";
import { useRef } from "react";

interface Outcomes {
  onSuccess?: () => void;
  onError?: (error: Error) => void;
}

/** Runs an action, one call at a time: `run` does nothing until the promise that the action last returned has settled. */
export function useAct(act: () => unknown, outcomes: Outcomes = {}) {
  // `isPending` changes only at the next render, which two quick presses can both come before.
  const isBusy = useRef(false);
  const { mutate, isPending, error } = useMutation({
    mutationFn: async (own: () => unknown) => await own(),
    onSettled: () => void (isBusy.current = false),
    ...outcomes,
  });
  const run = () => {
    if (!isBusy.current) mutate(act);
    isBusy.current = true;
  };
  return { run, isPending, error };
}
