import { get, key } from "./api.js";
import { showCores } from "./cores.js";
import { offerPictures } from "./generate.js";
import { offerSpeech } from "./speak.js";
import { offerTalk } from "./talk.js";
import { offerTranscription } from "./transcribe.js";

const REFRESH = 500; // milliseconds

const tabs = [...document.querySelectorAll("[role=tab]")];
const health = document.getElementById("health");
const unlock = document.getElementById("unlock");

function select(chosen) {
  for (const tab of tabs) {
    Object.assign(tab, { ariaSelected: tab === chosen, tabIndex: tab === chosen ? 0 : -1 });
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
}

tabs.forEach((tab, i) => {
  tab.addEventListener("click", () => select(tab));
  tab.addEventListener("keydown", (event) => {
    const place = { ArrowLeft: i - 1, ArrowRight: i + 1, Home: 0, End: -1 }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    select(tabs.at(place % tabs.length));
    tabs.at(place % tabs.length).focus();
  });
});

unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  key.set(unlock.elements.key.value.trim());
  unlock.reset();
});

async function offer() {
  const [{ data }, { voices }] = await Promise.all([get("v1/models"), get("v1/audio/voices")]);
  const ableTo = (task) => data.filter(({ tasks }) => tasks.includes(task));
  offerSpeech(ableTo("speak").length > 0, voices);
  offerTranscription(ableTo("transcribe").length > 0);
  offerTalk(ableTo("talk").length > 0);
  offerPictures(ableTo("generate").filter(({ media_types }) => !media_types.includes("video/mp4")));
}

function report(text) {
  if (health.textContent === text) return; // or a screen reader would repeat it
  Object.assign(health, { textContent: text, className: text.toLowerCase() });
}

async function refresh(offered) {
  try {
    const { stages } = await get("v1/stages");
    const ready = stages.every(({ state }) => ["ready", "unloaded", "loading"].includes(state));
    showCores(stages);
    if (ready && !offered) await offer();
    report(ready ? "Ready" : "Not ready");
    unlock.hidden = true;
    return offered || ready;
  } catch (error) {
    unlock.hidden = error.status !== 401;
    report(unlock.hidden ? "No answer" : key.get() ? "Wrong key" : "Locked");
    return false;
  }
}

select(tabs[0]);
for (let offered = false; ; await new Promise((resolve) => setTimeout(resolve, REFRESH))) {
  if (!document.hidden) offered = await refresh(offered);
}
