// Finds the entries that hold every word of a query, in any of their texts.

const lowerCaseTexts = new Array(texts.length);

function lowerCaseText(text) {
  return (lowerCaseTexts[text] ??= texts[text].toLowerCase());
}

/** Prepares the texts in idle moments, so that the first search is as quick as the rest. */
function prepareSearch(start = 0) {
  const end = Math.min(start + 2000, texts.length);
  for (let text = start; text < end; text++) lowerCaseText(text);
  if (end < texts.length) setTimeout(prepareSearch, 0, end);
}

function wordTest(word) {
  // Many entries share a text, so each text is searched once: 1 is a miss, and 2 is a hit.
  const outcomes = new Int8Array(texts.length);
  const holdsWord = (value) => {
    if (typeof value === "number") return (outcomes[value] ||= lowerCaseText(value).includes(word) ? 2 : 1) === 2;
    for (const key in value) if (holdsWord(value[key])) return true;
    return false;
  };
  return (entry) => {
    entry.names ??= `${entry.id}\n${entry.task}\n${entry.part ?? ""}`.toLowerCase();
    return entry.names.includes(word) || entry.results.some((result) => result && holdsWord(result.shown));
  };
}

/** Returns a test for each word of the query, and for each phrase in quotation marks. */
function searchTests(query) {
  const terms = query.toLowerCase().matchAll(/"([^"]+)"|[^\s"]+/g);
  return [...terms].map(([word, phrase]) => wordTest(phrase ?? word));
}
