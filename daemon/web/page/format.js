// Numbers, amounts and times, written as the terminal writes them.

const BYTE_UNITS = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const TIME_UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];
// Making a format takes far longer than using it, and a map of nodes writes many thousands of numbers.
const NUMBER_FORMATS = [0, 1, 2, 3].map((digits) => new Intl.NumberFormat("en-US", { maximumFractionDigits: digits }));

export function number(value, digits = 2) {
  return NUMBER_FORMATS[digits].format(value);
}

export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function percent(fraction) {
  return fraction > 0 && fraction < 0.01 ? "<1%" : `${Math.round(fraction * 100)}%`;
}

export function countsBytes(resource) {
  return /^(memory|storage|ephemeral-storage|hugepages-.*)$/.test(resource);
}

export function amount(resource, value, digits = 3) {
  if (!countsBytes(resource)) return number(value, digits);
  const power = Math.max(
    0,
    BYTE_UNITS.findLastIndex((_, index) => value >= 1024 ** index),
  );
  return number(value / 1024 ** power, Math.min(digits, 2)) + BYTE_UNITS[power];
}

/** GPUs first, since they are what is scarce. Every job takes a pod slot, so those come last. */
export function byInterest(one, other) {
  const rank = (name) => (/[/-]gpu$/.test(name) ? 0 : ({ cpu: 1, memory: 2, pods: 4 }[name] ?? 3));
  return rank(one) - rank(other) || one.localeCompare(other);
}

/** The resources that have an amount, the scarcest first. Shared cards stand for the three that Volcano counts them in. */
export function interesting(numbers) {
  const names = Object.keys(numbers).filter((name) => numbers[name] && name !== "pods");
  return names
    .filter((name) => !(names.includes("shared-gpu") && name.startsWith("volcano.sh/vgpu-")))
    .sort(byInterest);
}

export function resourceName(resource) {
  return resource === "nvidia.com/gpu" ? "gpu" : resource;
}

export function amounts(numbers) {
  const parts = interesting(numbers).map((name) => `${amount(name, numbers[name])}\u00a0${resourceName(name)}`);
  return parts.join(", ");
}

export function duration(seconds) {
  if (seconds < 60) return `${number(seconds, 1)}s`;
  const index = TIME_UNITS.findIndex(([, size]) => seconds >= size);
  const [[large, largeSize], [small, smallSize]] = TIME_UNITS.slice(index);
  const rest = Math.floor((seconds % largeSize) / smallSize);
  return `${Math.floor(seconds / largeSize)}${large}${rest ? rest + small : ""}`;
}

export function secondsBetween(earlier, later) {
  return (new Date(later) - new Date(earlier)) / 1000;
}

/** In UTC, and without the date if that is the date of `sameDay`. */
export function instant(time, sameDay) {
  const [day, clock] = new Date(time).toISOString().slice(0, 19).split("T");
  return sameDay?.startsWith(day) ? clock : `${day} ${clock}`;
}
