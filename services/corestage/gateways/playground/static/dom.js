// Make and find elements. Text from a user or a model only ever becomes a text node.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(properties, onclick, ...children) {
  return element("button", { type: "button", ...properties, onclick }, ...children);
}

/** One of the pictures in icons.svg. */
export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `playground/icons.svg#${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.append(use);
  return svg;
}

/** The elements under `root` that have a `data-part`, by that name. */
export function partsOf(root) {
  return Object.fromEntries([...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]));
}

/** Makes a change to a log, and follows its end unless the reader has scrolled away from it. */
export function following(log, change) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 48;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

/** Calls `take` with a file that is chosen in `input`, or dropped on `zone`. */
export function onFile(input, zone, take) {
  input.addEventListener("change", () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be chosen again
    if (file) take(file);
  });
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("drop", (event) => {
    const [file] = event.dataTransfer.files;
    zone.classList.remove("over");
    if (file && !input.disabled) take(file);
  });
}

export function download(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
