// Keep track of the server: whether it answers, what its stages are doing, and what it offers.

import { json } from "./api.js";

const POLL = 500; // milliseconds
const OFFERS_LAST = 5000; // a stored voice can be added with no change in any stage
const PATIENCE = 10_000;

const listeners = { stages: [], offers: [], failure: [] };
let known = { stages: "", offers: "", at: -Infinity };
let asking = false;

/** `listen(stages)` is called after each poll that is answered. */
export const onStages = (listen) => listeners.stages.push(listen);

/** `listen({models, missing})` is called when they have changed. A failed poll changes nothing. */
export const onOffers = (listen) => listeners.offers.push(listen);

export const onFailure = (listen) => listeners.failure.push(listen);

export async function watchServer() {
  document.addEventListener("visibilitychange", () => (known.at = -Infinity));
  while (true) {
    if (!document.hidden) await poll();
    await new Promise((resolve) => setTimeout(resolve, POLL));
  }
}

async function poll() {
  try {
    const { stages } = await json("v1/stages", { signal: AbortSignal.timeout(PATIENCE) });
    const identity = JSON.stringify(stages.map(({ name, model, state, pid }) => [name, model, state, pid]));
    // Not awaited: a speech model may have to be loaded before its voices are known.
    if (!asking && (identity !== known.stages || performance.now() - known.at > OFFERS_LAST)) askForOffers(identity);
    tell("stages", stages);
  } catch (error) {
    fail(error);
  }
}

async function askForOffers(stages) {
  asking = true;
  const offers = await json("playground/offers", { signal: AbortSignal.timeout(6 * PATIENCE) }).catch(fail);
  asking = false;
  if (!offers) return;
  const before = known.offers;
  known = { stages, offers: JSON.stringify(offers), at: performance.now() };
  if (known.offers !== before) tell("offers", offers);
}

function fail(error) {
  known.at = -Infinity;
  tell("failure", error);
}

function tell(topic, news) {
  for (const listen of listeners[topic]) listen(news);
}
