// Choices that outlast a reload. Only the user changes them, so a list that lacks one for a while
// does not make the page forget it.

export const recall = (name) => localStorage.getItem(`corestage.${name}`);

export const remember = (name, value) => localStorage.setItem(`corestage.${name}`, value);

/** Gives a field the value that it was last given under `name`, and notes its changes. */
export function remembered(field, name) {
  const property = field.type === "checkbox" ? "checked" : "value";
  if (recall(name) !== null) field[property] = JSON.parse(recall(name));
  field.addEventListener("change", () => remember(name, JSON.stringify(field[property])));
}

/** A select whose options come from the server. */
export class Menu {
  constructor(select, name) {
    Object.assign(this, { select, name });
    select.addEventListener("change", () => remember(name, select.value));
  }

  /** Takes options, or groups of them. With fewer than `least` to choose from, it is hidden. */
  offer(options, least = 2) {
    const { select } = this;
    select.replaceChildren(...options);
    if ([...select.options].some(({ value }) => value === recall(this.name))) select.value = recall(this.name);
    select.closest("label").hidden = select.length < least;
  }

  offerModels(models) {
    this.offer(models.map(({ id }) => new Option(id)));
  }
}
