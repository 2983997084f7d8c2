// Compares the two listings of one step. Python has marked whole lines as removed or
// added. This pairs them up, and marks the words that differ within each pair.
const compareListings = (left, right) => {
  const MOST_COMPARISONS = 40000;

  // Returns the pairs of indices of a longest common subsequence.
  const common = (a, b) => {
    if (a.length * b.length > MOST_COMPARISONS) {
      // Long sequences are only compared from their start, position by position.
      return a.flatMap((key, i) => (key === b[i] ? [[i, i]] : []));
    }
    const rest = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
    for (let i = a.length - 1; i >= 0; i--)
      for (let j = b.length - 1; j >= 0; j--)
        rest[i][j] = a[i] === b[j] ? rest[i + 1][j + 1] + 1 : Math.max(rest[i + 1][j], rest[i][j + 1]);
    const pairs = [];
    for (let i = 0, j = 0; i < a.length && j < b.length; ) {
      if (a[i] === b[j]) pairs.push([i++, j++]);
      else if (rest[i + 1][j] >= rest[i][j + 1]) i++;
      else j++;
    }
    return pairs;
  };

  const wordsOf = (line) =>
    [...line.childNodes].filter((node) => node.nodeName !== "MARK").flatMap((node) => {
      const text = node.firstChild ?? node;
      return [...text.data.matchAll(/%?[\w.$]+|\S/g)].map((found) => ({ text, start: found.index, word: found[0] }));
    });
  // A value that only got a new number is no change, so the lines above teach us each
  // value's new name. A value that is gone has none.
  const newNames = new Map();
  const codeIn = (line) => line.textContent.slice(line.querySelector("mark")?.textContent.length ?? 0);
  const valuesIn = (code) => code.match(/%[\w.$]+/g) ?? [];
  const resultsOf = (line) => valuesIn(codeIn(line).match(/^\s*%[^=]*=/)?.[0] ?? "");
  const learn = (old, now) => old.forEach((name, index) => newNames.set(name, now[index] ?? null));
  const markWords = (lines) => {
    const words = lines.map(wordsOf);
    const renamed = words[0].map(({ word }) => (newNames.has(word) ? newNames.get(word) : word));
    const same = common(renamed, words[1].map(({ word }) => word));
    words.forEach((each, side) => {
      const kept = new Set(same.map((pair) => pair[side]));
      // Going backward keeps the offsets of the earlier words valid.
      for (let last = each.length - 1; last >= 0; last--) {
        if (kept.has(last)) continue;
        const { text, start, word } = each[last];
        while (last > 0 && !kept.has(last - 1) && each[last - 1].text === text) last--;
        text.splitText(start + word.length);
        const changed = text.splitText(each[last].start), wrapper = document.createElement(side ? "ins" : "del");
        changed.replaceWith(wrapper);
        wrapper.append(changed);
      }
    });
  };

  // A line is the successor of one that has the same op name and the same origin. If
  // equally many lines are left between two such pairs, they are paired in order.
  const keyOf = (line) => `${line.dataset.at} ${codeIn(line).match(/^\s*(?:%[^=]*= )?"?([\w.]*)/)[1]}`;
  const pairUp = (removed, added) => {
    const rows = Map.groupBy(added.keys(), (row) => keyOf(added[row])), pairs = [];
    let [from, newFrom] = [0, 0];
    const fillUpTo = (to, newTo) => {
      if (to - from === newTo - newFrom) while (from < to) pairs.push([from++, newFrom++]);
    };
    removed.forEach((line, row) => {
      const next = rows.get(keyOf(line))?.find((other) => other >= newFrom);
      if (next === undefined) return;
      fillUpTo(row, next);
      pairs.push([row, next]);
      [from, newFrom] = [row + 1, next + 1];
    });
    fillUpTo(removed.length, added.length);
    return pairs;
  };

  // Each change is a row on each side. So is each anchor, a pair of lines that belong together.
  const changes = [], anchors = [];
  for (let i = 0, j = 0; i < left.length || j < right.length; i++, j++) {
    const [top, newTop] = [i, j];
    while (left[i]?.classList.contains("r")) i++;
    while (right[j]?.classList.contains("n")) j++;
    const pairs = pairUp(left.slice(top, i), right.slice(newTop, j)).map(([a, b]) => [top + a, newTop + b]);
    let next = [top, newTop];
    for (const pair of [...pairs, [i, j]]) {
      // A run of lines without a partner is one change.
      if (pair[0] > next[0] || pair[1] > next[1]) {
        changes.push(next);
        anchors.push(next);
      }
      for (const line of left.slice(next[0], pair[0])) learn(resultsOf(line), []);
      anchors.push(pair);
      const lines = [left[pair[0]], right[pair[1]]];
      if (pair[0] < i) {
        changes.push(pair);
        learn(...lines.map(resultsOf));
        markWords(lines);
      } else if (lines.every(Boolean)) learn(...lines.map((line) => valuesIn(codeIn(line))));
      next = pair.map((row) => row + 1);
    }
  }
  return { changes, anchors };
};
