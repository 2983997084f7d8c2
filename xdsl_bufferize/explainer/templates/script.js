for (const root of document.querySelectorAll(".xb-explain:not(.xb-live)")) {
  root.classList.add("xb-live");
  const all = (selector, within = root) => [...within.querySelectorAll(selector)];
  const panes = all(".xb-pane");
  const stages = all(".xb-stage").sort((a, b) => a.dataset.number - b.dataset.number);
  const start = panes.map((pane) => stages.indexOf(pane.firstElementChild));
  const reveal = (line) => {
    if (line) line.closest(".xb-code").scrollTop = line.offsetTop - 72;
  };
  const add = (tag, text) => {
    const element = document.createElement(tag);
    element.textContent = text;
    return all(".xb-controls")[0].appendChild(element);
  };

  const linesFrom = (origin) => all(".xb-pane [data-at]").filter((line) => line.dataset.at === origin.dataset.at);
  // A long program starts with constants, so open both sides at the first conflict or copy.
  const revealConflicts = () => {
    const [first] = [...all(".xb-pane span:has(mark)"), ...all(".xb-pane .c")];
    if (first) for (const pane of panes) reveal(linesFrom(first).find((line) => pane.contains(line)));
  };
  revealConflicts();

  if (stages.length > 1) {
    const menus = [];
    const show = (...numbers) => {
      numbers.forEach((number, side) => {
        panes[side].replaceChildren(stages[number].cloneNode(true));
        menus[side].selectedIndex = number;
      });
      const isStep = numbers[1] === numbers[0] + 1;
      root.classList.toggle("xb-stepping", isStep && stages.length > 2);
      const first = all(".n", panes[1])[0];
      if (isStep && first) panes.forEach((pane) => reveal(all("pre > span", pane)[[...first.parentNode.children].indexOf(first)]));
    };
    // From an overview, stepping starts at the first pass.
    const step = (by) => {
      const [left, right] = menus.map((menu) => menu.selectedIndex);
      const next = right === left + 1 && !atStart ? left + by : 0;
      const from = Math.max(0, Math.min(next, stages.length - 2));
      atStart = false;
      show(from, from + 1);
    };
    let atStart = true;
    add("button", "Previous pass").onclick = () => step(-1);
    add("button", "Next pass").onclick = () => step(1);
    add("button", "Overview").onclick = () => { atStart = true; show(...start); revealConflicts(); };
    for (const label of ["Left", "Right"]) {
      const menu = add("label", label + " ").appendChild(document.createElement("select"));
      for (const stage of stages) menu.add(new Option(stage.firstElementChild.textContent));
      menu.selectedIndex = start[menus.length];
      menu.onchange = () => { atStart = false; show(...menus.map((each) => each.selectedIndex)); };
      menus.push(menu);
    }
  }

  const mark = (name, elements) => {
    for (const old of all("." + name)) old.classList.remove(name);
    for (const element of elements) element.classList.add(name);
  };
  root.addEventListener("click", (event) => {
    const clicked = event.target.closest("[data-at]");
    if (!clicked) return;
    const lines = linesFrom(clicked);
    mark("xb-chosen", lines);
    for (const pane of panes) {
      if (!pane.contains(clicked)) reveal(lines.find((line) => pane.contains(line)));
    }
  });
  root.addEventListener("mouseover", (event) => {
    const buffer = event.target.closest("var, .xb-bar")?.getAttribute("style");
    mark("xb-same", buffer ? all(`:is(.xb-pane var, .xb-bar)[style="${buffer}"]`) : []);
  });
}
