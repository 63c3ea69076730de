export interface Searchable {
  name: string;
  detail: string;
  /** What else it is called, with the most telling words first. */
  keywords?: readonly string[];
  /** More words to find it by. */
  words?: string;
}

function plain(text: string): string {
  return text.toLowerCase().replaceAll("_", " ").replace(/\s+/g, " ").trim();
}

/** Those that have every word, with the best match first. `foundAs` is the keyword that matched, if the name did not. */
export function searched<T extends Searchable>(choices: readonly T[], search: string): (T & { foundAs?: string })[] {
  const query = plain(search);
  if (!query) return [...choices];
  const words = query.split(" ");
  const has = (text: string) => words.every((word) => text.includes(word));
  const hasStarts = (text: string) => words.every((word) => ` ${text}`.includes(` ${word}`));
  // From the best kind of match to the worst. Within each kind, a name comes before a keyword.
  const tests = [(text: string) => text === query, (text: string) => text.startsWith(query), hasStarts];

  const matchOf = (choice: T) => {
    const { name, detail, keywords = [], words: more = "" } = choice;
    const names = [name, ...keywords].map(plain);
    for (const [rank, test] of tests.entries()) {
      const place = names.findIndex(test);
      if (place >= 0) return [{ choice: { ...choice, foundAs: keywords[place - 1] }, rank, place }];
    }
    const all = plain(`${name} ${detail} ${more}`);
    const rank = [has(plain(name)), hasStarts(`${all} ${names.join(" ")}`), has(all)].indexOf(true);
    return rank < 0 ? [] : [{ choice, rank: tests.length + rank, place: 0 }];
  };
  return choices
    .flatMap<{ choice: T; rank: number; place: number }>(matchOf)
    .sort((a, b) => a.rank - b.rank || a.place - b.place)
    .map(({ choice }) => choice);
}
