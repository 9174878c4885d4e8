// Show one view at a time.

import { recall, remember } from "./choices.js";

const tabs = [...document.querySelectorAll("[role=tab]")];
const viewOf = (tab) => document.getElementById(tab.getAttribute("aria-controls"));

function select(chosen) {
  for (const tab of tabs) {
    tab.ariaSelected = tab === chosen;
    tab.tabIndex = tab === chosen ? 0 : -1;
    viewOf(tab).hidden = tab !== chosen;
  }
  remember("tab", chosen.id);
}

tabs.forEach((tab, index) => {
  tab.addEventListener("click", () => select(tab));
  tab.addEventListener("keydown", (event) => {
    const place = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    const next = tabs.at(place % tabs.length);
    select(next);
    next.focus();
  });
});

select(tabs.find(({ id }) => id === recall("tab")) ?? tabs[0]);
