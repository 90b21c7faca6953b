// The snippets of the search results, and the highlighting of the search terms on a result's page.
// `Stemmer`, `stopwords` and `_highlightText` are Sphinx's. `book/search_text.py` writes
// `SEARCH_PASSAGES`. Nothing here uses `fetch`, so it also works in a book that is opened from disk.
"use strict";

/** A snippet has at most this many words, and this many of them precede its first match. */
const SNIPPET_WORD_COUNT = 40;
const LEADING_WORD_COUNT = 12;
/** A word of the search index, as in Sphinx's `splitQuery`. */
const WORD_PATTERN = /[\p{Letter}\p{Number}_]+/gu;
/** Sphinx also finds a query's stem inside a longer word, if the stem has this length. */
const MIN_PARTIAL_MATCH_CHARACTERS = 3;

/**
 * Find the words of a text that match a query.
 * @param {string} text
 * @param {string[]} stems The stems of the query's words, in lowercase.
 * @returns {string[][]} For each stem, the matching words in lowercase.
 */
function findMatchingWords(text, stems) {
  const stemmer = new Stemmer();
  const words = text.toLowerCase().match(WORD_PATTERN) ?? [];
  return stems.map((stem) => {
    const allowsPartialMatch = stem.length >= MIN_PARTIAL_MATCH_CHARACTERS;
    return words.filter((word) => {
      if (allowsPartialMatch && word.includes(stem)) return true;
      return word[0] === stem[0] && stemmer.stemWord(word) === stem;
    });
  });
}

/**
 * Shorten a passage to whole words around its first match.
 * @param {string} text
 * @param {string[]} matchingWords Words of `text`, in lowercase.
 * @returns {string} The excerpt, with an ellipsis wherever text was removed.
 */
function buildExcerpt(text, matchingWords) {
  const words = text.split(" ");
  const isMatch = (word) => matchingWords.some((match) => word.toLowerCase().includes(match));
  const lastStart = words.length - SNIPPET_WORD_COUNT;
  const start = Math.max(Math.min(words.findIndex(isMatch) - LEADING_WORD_COUNT, lastStart), 0);
  const excerpt = words.slice(start, start + SNIPPET_WORD_COUNT).join(" ");
  return `${start > 0 ? "… " : ""}${excerpt}${start < lastStart ? " …" : ""}`;
}

/**
 * Wrap each occurrence of some words in a `span.highlighted`.
 * @param {HTMLElement} element
 * @param {string[]} words In lowercase.
 */
function highlightWords(element, words) {
  const longestFirst = words.toSorted((first, second) => second.length - first.length);
  for (const word of longestFirst) _highlightText(element, word, "highlighted");
}

/**
 * Add to a search result the passage that matches the most stems, and point its link there.
 * @param {HTMLLIElement} item A result that Sphinx has listed.
 * @param {string[]} stems The stems of the query's words.
 */
function addSnippet(item, stems) {
  const link = item.querySelector("a");
  const [pagePath, linkedAnchor] = link.getAttribute("href").split("#");
  const passages = (SEARCH_PASSAGES[pagePath] ?? []).map(([kind, anchor, text]) => {
    const matches = findMatchingWords(text, stems);
    const matchedStemCount = matches.filter((words) => words.length > 0).length;
    return { kind, anchor, text, words: matches.flat(), matchedStemCount };
  });
  const pageWords = [...new Set(passages.flatMap((passage) => passage.words))];
  if (pageWords.length > 0) link.search = new URLSearchParams({ terms: pageWords.join(" ") });

  // A result for a heading shows that section's text, and one for an API name shows its own.
  const candidates = passages.filter(({ kind, anchor }) => {
    return !linkedAnchor || (anchor === linkedAnchor && kind === "prose");
  });
  // The sort is stable, and the passages are in order of preference.
  const [best] = candidates.toSorted((first, second) => second.matchedStemCount - first.matchedStemCount);
  if (!best) return;
  link.hash = best.anchor;
  const snippet = document.createElement("p");
  snippet.className = "context";
  snippet.textContent = buildExcerpt(best.text, best.words);
  highlightWords(snippet, pageWords);
  item.append(snippet);
}

/**
 * Load the passages, and then give a snippet to each result, including those that appear later.
 * @param {HTMLElement} resultContainer The element in which Sphinx lists the results.
 * @param {string} query The text of the search field.
 */
function enableSnippets(resultContainer, query) {
  const queryWords = query.toLowerCase().match(WORD_PATTERN) ?? [];
  const stemmer = new Stemmer();
  const stems = queryWords.filter((word) => !stopwords.includes(word)).map((word) => stemmer.stemWord(word));

  function addMissingSnippets() {
    for (const item of resultContainer.querySelectorAll("li:not(.processed)")) {
      item.classList.add("processed");
      addSnippet(item, stems);
    }
  }

  const script = document.createElement("script");
  script.src = "search_text.js";
  script.onload = () => {
    new MutationObserver(addMissingSnippets).observe(resultContainer, { childList: true, subtree: true });
    addMissingSnippets();
  };
  document.head.append(script);
}

/**
 * Highlight words in the article, and scroll to the first of them in the linked section.
 * Sphinx's own highlighting never runs, because the theme loads the search on every page.
 * @param {string[]} words In lowercase.
 */
async function highlightArticle(words) {
  const article = document.querySelector("article.bd-article");
  // An element inside a formula would keep MathJax from typesetting it.
  for (const formula of article.querySelectorAll(".math")) formula.classList.add("nohighlight");
  highlightWords(article, words);

  await new Promise((resolve) => addEventListener("load", resolve));
  await window.MathJax?.startup?.promise;
  const section = document.querySelector(":target") ?? article;
  const matches = [...section.querySelectorAll(".highlighted")];
  const firstMatch = matches.find((match) => match.checkVisibility()) ?? matches[0];
  firstMatch?.closest("details")?.setAttribute("open", "");
  firstMatch?.scrollIntoView({ block: "center", behavior: "instant" });
}

document.addEventListener("DOMContentLoaded", () => {
  const parameters = new URLSearchParams(location.search);
  const resultContainer = document.querySelector(".bd-search-container #search-results");
  if (resultContainer && parameters.get("q")) enableSnippets(resultContainer, parameters.get("q"));
  const words = parameters.get("terms")?.toLowerCase().match(WORD_PATTERN);
  if (words) highlightArticle(words);
});
