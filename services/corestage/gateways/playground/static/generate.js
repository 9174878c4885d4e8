import { events } from "./api.js";
import { Panel } from "./panel.js";

const EVERY_STEP = 1000;

const panel = new Panel("generate");

export function offerPictures(models) {
  panel.fields.model.replaceChildren(...models.map(({ id }) => new Option(id)));
  panel.offer(models.length > 0, "picture model. The studio preset has one");
}

panel.onSubmit(async (signal) => {
  const { prompt, model, size, steps } = panel.fields;
  const [bar, picture, save] = ["progress", "img", "a"].map((tag) => panel.find(tag));
  const asked = { prompt: prompt.value, model: model.value, size: size.value };
  const body = { ...asked, num_inference_steps: steps.value || null, stream: true, partial_images: EVERY_STEP };
  bar.removeAttribute("value");
  bar.hidden = false;
  picture.hidden = save.hidden = true;
  signal.addEventListener("abort", () => (bar.hidden = true));
  panel.say("Reading the prompt…");
  for await (const { b64_json, output_format, progress } of events("v1/images/generations", body, signal)) {
    const src = `data:image/${output_format};base64,${b64_json}`;
    Object.assign(picture, { src, alt: asked.prompt, hidden: false });
    if (progress) {
      const { done, total, remaining_seconds } = progress;
      Object.assign(bar, { max: total, value: done });
      panel.say(`Step ${Math.round(done)} of ${total}, about ${Math.ceil(remaining_seconds)} s to go.`);
    } else {
      Object.assign(save, { href: src, hidden: false });
      panel.say("Done.");
    }
  }
});
