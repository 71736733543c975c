// Charts of the last few minutes, and the bar of a pool, as SVG.

import { element } from './dom.js';

function shape(name, attributes, ...children) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

/** The smallest of 1, 2, 4, 6, 8 times a power of ten that is at least `value`. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].find(step => step * power >= value) * power;
}

/** The latest value of the last few seconds, since not every second has a query to time. */
export const latest = (points, key) => points.slice(-5).findLast(point => point[key] !== null)?.[key] ?? null;

/** A card that draws each of `series` ([key, label, color]) from `points`, whose `age` is in seconds. */
export function chart(title, points, format, floor, series) {
  const span = Math.max(60, Math.ceil((points[0]?.age ?? 0) / 60 - 0.1) * 60);
  const shown = points.filter(point => point.age <= span);
  const top = ceiling(Math.max(floor, ...series.flatMap(([key]) => shown.map(point => point[key]))));
  const at = (point, key) => `${(100 - 100 * point.age / span).toFixed(2)},${(100 - 100 * point[key] / top).toFixed(2)}`;
  // A second with no value is a gap, and one between two gaps a dot.
  const line = key => shown.map((point, i) =>
    point[key] === null ? '' : `${(shown[i - 1]?.[key] ?? null) === null ? 'M' : 'L'}${at(point, key)}h0`).join('');
  const labels = (className, ...texts) => element('div', className, ...texts.map(text => element('span', '', text)));

  return element('section', 'chart',
    element('h2', '', title),
    element('p', 'legend', ...series.map(([key, label, color]) =>
      element('span', '', element('b', color, `● ${format(latest(points, key))}`), label))),
    element('div', 'plot',
      labels('values', format(top), format(top / 2), format(0)),
      shape('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': title },
        shape('path', { class: 'grid', d: 'M0,0H100M0,50H100M0,100H100' }),
        ...series.toReversed().map(([key, , color]) => shape('path', { class: `stroke ${color}`, d: line(key) }))),
      labels('ages', `${span / 60} min ago`, 'now')));
}

/** A bar whose parts ([color, value]) all start at its left, so the longest comes first. */
export function bar(whole, ...parts) {
  return shape('svg', { class: 'bar', 'aria-hidden': true }, ...parts.map(([color, value]) =>
    shape('rect', { class: color, width: `${100 * value / whole}%`, height: '100%' })));
}
