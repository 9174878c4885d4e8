// The Draw view.

import { events } from "./api.js";
import { Menu } from "./choices.js";
import { load, save } from "./saved.js";
import { View } from "./view.js";

const EVERY_STEP = 1000;

const view = new View("generate");
const { prompt, model, size, steps, progress, preview, result, picture, caption, download } = view.parts;
const menu = new Menu(model, "picture model");

view.onModels((models) => menu.offerModels(models));
view.onSubmit(() => view.run(draw));

/** The last picture stays beside the previews until the new one is whole. */
async function draw(signal) {
  const asked = { prompt: prompt.value, model: model.value, size: size.value };
  const body = { ...asked, num_inference_steps: steps.value || null, stream: true, partial_images: EVERY_STEP };
  progress.removeAttribute("value");
  progress.hidden = false;
  signal.addEventListener("abort", () => (progress.hidden = preview.parentNode.hidden = true));
  view.say("Reading the prompt…");
  for await (const event of events("v1/images/generations", { body, signal }, (event) => !event.progress)) {
    const drawn = { src: `data:image/${event.output_format};base64,${event.b64_json}`, prompt: asked.prompt };
    if (event.progress) {
      const { done, total, remaining_seconds } = event.progress;
      Object.assign(progress, { max: total, value: done });
      preview.src = drawn.src;
      preview.parentNode.hidden = false;
      view.say(`Step ${Math.round(done)} of ${total}, about ${Math.ceil(remaining_seconds)} s to go.`);
    } else {
      show(drawn);
      save("picture", drawn);
      view.say("Done.");
    }
  }
}

function show({ src, prompt }) {
  picture.src = download.href = src;
  caption.textContent = prompt;
  result.hidden = false;
}

load("picture").then((drawn) => drawn && result.hidden && show(drawn));
