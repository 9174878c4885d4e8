// Numbers and codes, as people read them.

const LANGUAGES = new Intl.DisplayNames("en", { type: "language", languageDisplay: "standard" });

/** 0:07, or 1:02:07. */
export function clock(seconds) {
  const whole = Math.floor(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const padded = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${padded(minutes)}` : minutes}:${padded(whole % 60)}`;
}

export const size = (bytes) => (bytes < 1e9 ? `${Math.round(bytes / 1e6)} MB` : `${Math.round(bytes / 1e8) / 10} GB`);

export const secondsSince = (time) => `${((performance.now() - time) / 1000).toFixed(1)} s`;

/** "English (United States)" for en-US. A plugin may give any text, which then stands for itself. */
export function languageName(tag) {
  try {
    return LANGUAGES.of(tag.replaceAll("_", "-"));
  } catch {
    return tag;
  }
}
