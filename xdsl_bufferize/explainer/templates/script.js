for (const root of document.querySelectorAll(".xb-explain:not(.xb-live)")) {
  root.classList.add("xb-live");
  {% include "changes.js" %}

  const all = (selector, within = root) => [...within.querySelectorAll(selector)];
  const [controls] = all(".xb-controls"), [hint] = all(".xb-keys"), panes = all(".xb-pane");
  const stages = all(".xb-stage").sort((a, b) => a.dataset.number - b.dataset.number);
  const start = panes.map((pane) => stages.indexOf(pane.firstElementChild));
  const modelNames = new Map(Object.entries(JSON.parse(root.dataset.origins ?? "{}")).flatMap(([name, origins]) => origins.map((each) => [each, name])));
  const menus = [], usage = hint.textContent;
  hint.hidden = false;

  const add = (tag, text) => Object.assign(controls.appendChild(document.createElement(tag)), { textContent: text });
  const mark = (name, elements) => {
    for (const old of all("." + name)) old.classList.remove(name);
    for (const element of elements) element?.classList.add(name);
  };
  const linesOf = (pane) => all("pre > span", pane);
  const LINE = 18, MARGIN = 4 * LINE;
  // A listing that the script has scrolled must not drag the other one along.
  const scrolledTo = new WeakMap(), positionOf = (code) => `${code.scrollLeft} ${code.scrollTop}`;
  const scroll = (code, left, top) => {
    code.scrollTo(left, top);
    scrolledTo.set(code, positionOf(code));
  };
  const reveal = (line) => line && scroll(line.closest(".xb-code"), 0, line.offsetTop - MARGIN);
  const functionOf = (line) => {
    while (line && line.dataset.starts === undefined) line = line.previousElementSibling;
    return line?.dataset.starts;
  };
  // After inlining, several functions have ops from one place.
  const linesFrom = (pane, place, name) => {
    const found = [], inside = [];
    let current;
    for (const line of linesOf(pane)) {
      current = line.dataset.starts ?? current;
      if (place && line.dataset.at === place) (current === name ? inside : found).push(line);
    }
    return inside.length ? inside : found;
  };
  // A long program starts with constants, so open both sides at the first conflict or copy.
  const revealConflicts = () => {
    const [first] = [...all(".xb-pane span:has(mark)"), ...all(".xb-pane .c")];
    if (first) for (const pane of panes) reveal(linesFrom(pane, first.dataset.at, functionOf(first))[0]);
  };

  // While one step is shown, `compared` holds its changes, and `current` is one of them.
  let status, changeButtons = [], isOverview = true, compared, current, stepText;
  const codeOf = (pane) => pane.querySelector(".xb-code");
  const showChange = (number) => {
    const { changes } = compared, rows = changes[(current = (number + changes.length) % changes.length)];
    status.textContent = stepText + (rows ? `; change ${current + 1} of ${changes.length}` : "");
    if (!rows) return;
    const lines = panes.map((pane, side) => linesOf(pane)[rows[side]]);
    mark("xb-current", lines.filter((line, side) => line?.classList.contains(side ? "n" : "r")));
    // Both sides move by one distance, unless that would hide a side's first marked word.
    const wanted = panes.map((pane, side) => {
      const word = lines[side]?.querySelector("del, ins"), code = codeOf(pane);
      if (!word) return undefined;
      const isHidden = word.offsetLeft + Math.min(word.offsetWidth, 160) > code.clientWidth;
      return isHidden ? word.offsetLeft - code.clientWidth / 2 : 0;
    });
    const shared = Math.max(...wanted.map((each) => each ?? 0));
    panes.forEach((pane, side) => {
      const word = lines[side]?.querySelector("del, ins"), isCovered = word && word.offsetLeft < shared + MARGIN;
      scroll(codeOf(pane), isCovered ? wanted[side] : shared, rows[side] * LINE - MARGIN);
    });
  };
  const follow = ({ target }) => {
    const side = panes.findIndex((pane) => codeOf(pane) === target);
    if (!compared || side < 0 || scrolledTo.get(target) === positionOf(target)) return;
    scrolledTo.delete(target);
    // The lines that are level with each other near the top stay so.
    const row = target.scrollTop && (target.scrollTop + MARGIN) / LINE, { anchors } = compared;
    const index = anchors.findLastIndex((pair) => pair[side] <= row), [from, to] = [anchors[index], anchors[index + 1]];
    const other = Math.min(from[1 - side] + row - from[side], to?.[1 - side] ?? Infinity);
    scroll(codeOf(panes[1 - side]), target.scrollLeft, row && other * LINE - MARGIN);
  };
  root.addEventListener("scroll", follow, { capture: true });
  const show = (left, right, overview = false) => {
    [left, right].forEach((number, side) => {
      panes[side].replaceChildren(stages[number].cloneNode(true));
      menus[side].selectedIndex = number;
    });
    const isStep = !(isOverview = overview) && right === left + 1;
    root.classList.toggle("xb-stepping", isStep);
    compared = isStep ? compareListings(...panes.map(linesOf)) : undefined;
    for (const button of changeButtons) button.hidden = !compared?.changes.length;
    status.textContent = "";
    if (!isStep) return revealConflicts();
    stepText = `Step ${right} of ${stages.length - 1}: ${all(".r", panes[0]).length} removed, ${all(".n", panes[1]).length} added`;
    showChange(0);
  };
  if (stages.length > 1) {
    const step = (by) => {
      const [left, right] = menus.map((menu) => menu.selectedIndex);
      const from = right === left + 1 && !isOverview ? Math.max(0, Math.min(left + by, stages.length - 2)) : 0;
      show(from, from + 1);
    };
    add("button", "Previous pass").onclick = () => step(-1);
    add("button", "Next pass").onclick = () => step(1);
    add("button", "Overview").onclick = () => show(...start, true);
    for (const label of ["From", "To"]) {
      const menu = add("label", label + " ").appendChild(document.createElement("select"));
      for (const stage of stages) menu.add(new Option(stage.firstElementChild.textContent));
      menu.selectedIndex = start[menus.length];
      menu.onchange = () => show(...menus.map((each) => each.selectedIndex));
      menus.push(menu);
    }
    changeButtons = [["Previous change", -1], ["Next change", 1]].map(([label, by]) =>
      Object.assign(add("button", label), { hidden: true, onclick: () => showChange(current + by) }));
    status = add("b", "");
    status.role = "status";
  }
  revealConflicts();

  const choose = (source) => {
    const isLine = source.closest(".xb-pane"), { row, at } = source.dataset;
    let exact = isLine && source;
    if (row !== undefined) {
      // A buffer is a line of the result.
      if (menus.length && menus[1].selectedIndex !== start[1]) show(...start, true);
      exact = linesOf(panes[menus.length ? 1 : 0])[row];
    }
    const name = exact ? functionOf(exact) : source.dataset.in;
    const chosen = panes.map((pane) => (exact && pane.contains(exact) ? [exact] : linesFrom(pane, at ?? exact.dataset.at, name)));
    mark("xb-chosen", chosen.flat());
    for (const [line] of chosen) if (line !== source) reveal(line);
    const modelName = modelNames.get(at);
    hint.textContent = modelName ? `The marked lines come from ${modelName}.` : usage;
    if (isLine) return;
    panes[0].parentNode.scrollIntoView({ block: "nearest" });
    const line = exact || chosen.flat()[0], code = line?.closest(".xb-code");
    if (code?.getBoundingClientRect().top < 0 || line?.getBoundingClientRect().bottom > innerHeight) code.scrollIntoView({ block: "nearest" });
  };
  const light = (element) => {
    const buffer = element?.closest("[data-b]")?.dataset.b;
    mark("xb-same", buffer ? all(`:is(.xb-pane, .xb-peaks, .xb-chart) [data-b="${buffer}"]`) : []);
  };
  root.addEventListener("click", (event) => {
    const source = event.target.closest("[data-at], [data-row]");
    if (source) choose(source);
  });
  root.addEventListener("mouseover", (event) => light(event.target));
  root.addEventListener("focusin", (event) => light(event.target));

  for (const link of all(".xb-quote, .xb-bar")) Object.assign(link, { tabIndex: 0, role: "button" });
  for (const code of all(".xb-code")) Object.assign(code, { tabIndex: 0, role: "group", ariaLabel: code.previousSibling.textContent });
  const moveIn = (code, key) => {
    const lines = linesOf(code), [cursor] = all("span.xb-cursor", code), [name] = all("var.xb-cursor", code);
    const line = cursor ?? lines[Math.min(Math.ceil(code.scrollTop / LINE), lines.length - 1)];
    if (key === "Enter" || key === " ") return choose(line);
    const names = all("var", line), isSideways = key === "ArrowLeft" || key === "ArrowRight";
    const next = (isSideways || !cursor ? line : key === "ArrowUp" ? line.previousSibling : line.nextSibling) ?? line;
    const picked = isSideways ? names[Math.max(0, names.indexOf(name) + (key === "ArrowLeft" ? -1 : 1))] ?? name : undefined;
    mark("xb-cursor", [next, picked]);
    light(picked);
    const left = code.scrollLeft;
    (picked ?? next).scrollIntoView({ block: "nearest", inline: "nearest" });
    if (!picked) code.scrollLeft = isSideways ? left + (key === "ArrowLeft" ? -80 : 80) : 0;
    hint.textContent = next.querySelector("mark")?.title ?? usage;
  };
  // The page keeps from JupyterLab only the keys that it uses itself.
  root.addEventListener("keydown", (event) => {
    const { key, target } = event, isPress = key === "Enter" || key === " ";
    if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    if (target.matches("select") ? key !== "Escape" : target.matches("button, summary") && isPress) return event.stopPropagation();
    if (target.matches(".xb-code") && (isPress || key.startsWith("Arrow"))) moveIn(target, key);
    else if (target.matches(".xb-quote, .xb-bar") && isPress) choose(target);
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
}
