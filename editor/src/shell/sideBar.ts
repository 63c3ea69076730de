import { useMediaQuery } from "@mantine/hooks";
import { useState } from "react";
import { loadStored, store } from "../drafts/storage";

/** Whether the side bar is shown. The choice is remembered apart for a narrow window, where it starts folded away. */
export function useSideBar() {
  const size = useMediaQuery("(width < 1000px)", false, { getInitialValueInEffect: false }) ? "narrow" : "wide";
  const [chosen, setChosen] = useState(() => loadStored<Record<typeof size, boolean>>("side bar"));
  const all = chosen ?? { narrow: false, wide: true };
  const toggle = () => {
    const now = { ...all, [size]: !all[size] };
    setChosen(now);
    store("side bar", now);
  };
  return { isShown: all[size], toggle };
}

export type SideBar = ReturnType<typeof useSideBar>;
