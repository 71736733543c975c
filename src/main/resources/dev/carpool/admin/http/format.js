// Numbers and names as the page shows them. A value that is not known is null.

const UNKNOWN = '–';
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = value => value === null ? UNKNOWN : compact.format(value);
export const percent = share => share === null ? UNKNOWN : `${Math.round(share * 100)}%`;
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
export const words = label => label.replaceAll('_', ' ');

export function time(seconds) {
  if (seconds === null) return UNKNOWN;
  if (seconds === 0) return '0';
  const units = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's'], [1e-3, 'ms'], [1e-6, 'µs']];
  const at = units.findIndex(([size]) => seconds >= size * (size > 1 ? 1 : 0.9995));
  const [size, unit] = units.at(at);
  if (size <= 1) return `${Number((seconds / size).toPrecision(3))} ${unit}`;
  const [smaller, smallerUnit] = units[at + 1];
  const rest = Math.floor(seconds % size / smaller);
  return `${Math.floor(seconds / size)} ${unit}${rest ? ` ${rest} ${smallerUnit}` : ''}`;
}
