// A line chart of the last few minutes, drawn as SVG at the size of its box.

const LEFT = 54;
const TOP = 8;
const BOTTOM = 20;

function shape(name, attributes, text = '') {
  const node = document.createElementNS('http://www.w3.org/2000/svg', name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

/** The smallest of 1, 2, 4, 6, 8 times a power of ten that is at least `value`. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].find(step => step * power >= value) * power;
}

/** Draws each of `series` ({key, color}) from `points`, whose `age` is in seconds. */
export function draw(svg, points, series, format, floor) {
  const { width, height } = svg.getBoundingClientRect();
  const span = Math.max(60, Math.floor((points[0]?.age ?? 0) / 60) * 60);
  const shown = points.filter(point => point.age <= span);
  const top = ceiling(Math.max(floor, ...series.flatMap(s => shown.map(point => point[s.key]))));
  const x = age => width - (width - LEFT) * age / span;
  const y = value => TOP + (height - TOP - BOTTOM) * (1 - value / top);

  const nodes = [0, top / 2, top].flatMap(value => [
    shape('line', { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    shape('text', { x: LEFT - 6, y: y(value) + 4, 'text-anchor': 'end' }, format(value)),
  ]);
  nodes.push(
    shape('text', { x: LEFT, y: height - 4 }, `${span / 60} min ago`),
    shape('text', { x: width, y: height - 4, 'text-anchor': 'end' }, 'now'));
  for (const { key, color } of shown.length ? series : []) {
    const line = 'M' + shown.map(point => `${x(point.age)},${y(point[key])}`).join('L');
    nodes.push(
      shape('path', { class: `area ${color}`, d: `${line}V${y(0)}H${x(shown[0].age)}Z` }),
      shape('path', { class: `stroke ${color}`, d: line }));
  }
  svg.replaceChildren(...nodes);
}
