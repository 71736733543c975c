// Polls status.json and draws it. Names and statements come from clients: they only ever become text nodes.

import { draw } from './chart.js';

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const count = value => compact.format(value);
const percent = share => `${Math.round(share * 100)}%`;

function time(seconds) {
  if (seconds === 0) return '0';
  const units = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's'], [1e-3, 'ms'], [1e-6, 'µs']];
  const [size, unit] = units.find(([size]) => seconds >= size * 0.9995) ?? units.at(-1);
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

function element(name, className, ...children) {
  const node = document.createElement(name);
  node.className = className;
  node.append(...children);
  return node;
}

const badge = (text, tone) => element('span', `badge ${tone}`, text);

function tiles(status) {
  const now = status.timeline.at(-1) ?? { queries: 0, transactions: 0, queryP50: 0, queryP99: 0, sharedShare: 0, batch: 0 };
  const tile = (label, value, detail, tone = '') =>
    element('div', '', element('dt', '', label), element('dd', tone, value, element('small', '', detail)));
  document.querySelector('#tiles').replaceChildren(
    tile('Queries per second', count(now.queries), `${count(now.transactions)} transactions`),
    tile('Query time, median', time(now.queryP50), `99th percentile ${time(now.queryP99)}`),
    tile('Clients', count(status.clients), `${count(status.pinned)} pinned`),
    tile('Waiting', count(status.waiting), status.waiting ? `longest ${time(status.longestWait)}` : 'no queue',
      status.waiting ? 'warning' : ''),
    tile('Server connections', count(status.servers), `${count(status.busy)} in use`),
    tile('Reads shared', percent(now.sharedShare), `${count(now.batch)} per batch`));
}

function chart(id, points, format, floor, series) {
  const section = document.getElementById(id);
  section.querySelector('.legend').replaceChildren(...series.map(({ key, label, color }) =>
    element('span', '', element('b', color, `● ${format(points.at(-1)?.[key] ?? 0)} `), label)));
  draw(section.querySelector('svg'), points, series, format, floor);
}

/** Fills a section from {rows, total}. A column is [heading, class, row => text or node]. */
function table(id, { rows, total }, empty, columns) {
  const section = document.getElementById(id);
  section.querySelector('small').textContent = total > rows.length ? `first ${rows.length} of ${total}` : '';
  const cell = (row, [, kind, value]) => {
    const node = element('td', kind, value(row));
    node.title = node.textContent;
    return node;
  };
  section.querySelector('table').replaceChildren(...(rows.length
    ? [element('tr', '', ...columns.map(([heading, kind]) => element('th', kind, heading))),
      ...rows.map(row => element('tr', '', ...columns.map(column => cell(row, column))))]
    : [element('tr', '', element('td', 'empty', empty))]));
}

function usage(pool) {
  const part = (color, connections) => {
    const node = element('span', color);
    node.style.width = percent(connections / Math.max(pool.size, pool.servers));
    return node;
  };
  return element('span', '',
    element('span', 'bar', part('blue', pool.busy), part('green', pool.servers - pool.busy)),
    `${pool.busy} in use, ${pool.servers} open, limit ${pool.size}`);
}

function render(status) {
  document.querySelector('#about').textContent =
    `${status.version} · ${status.poolers} pooler${status.poolers === 1 ? '' : 's'} · up ${time(status.uptime)}`;
  tiles(status);
  chart('throughput', status.timeline, count, 10, [
    { key: 'queries', label: 'queries', color: 'blue' },
    { key: 'transactions', label: 'transactions', color: 'amber' },
    { key: 'shared', label: 'shared reads', color: 'green' }]);
  chart('latency', status.timeline, time, 0.001, [
    { key: 'queryP50', label: 'median', color: 'blue' },
    { key: 'queryP99', label: '99th percentile', color: 'amber' }]);
  chart('wait', status.timeline, time, 0.001, [
    { key: 'waitMean', label: 'mean', color: 'blue' },
    { key: 'waitP99', label: '99th percentile', color: 'amber' }]);
  table('pools', status.pools, 'No client has connected yet.', [
    ['Database', '', pool => pool.database],
    ['User', '', pool => pool.user],
    ['Mode', '', pool => pool.paused ? badge('paused', 'warning') : pool.mode],
    ['Server connections', 'prose', usage],
    ['Clients', 'number', pool => count(pool.clients)],
    ['Waiting', 'number', pool => pool.waiting ? badge(count(pool.waiting), 'warning') : '0'],
    ['Longest wait', 'number', pool => time(pool.longestWait)],
    ['Queries/s', 'number', pool => count(pool.queries)],
    ['Reads shared', 'number', pool => percent(pool.sharedShare)]]);
  table('holders', status.holders, 'No client holds a server connection.', [
    ['Pool', '', holder => `${holder.database} / ${holder.user}`],
    ['Application', '', holder => holder.application],
    ['Client', '', holder => holder.address],
    ['State', '', holder => badge(holder.state.replaceAll('_', ' '), holder.state === 'active' ? 'blue' : 'warning')],
    ['Held for', 'number', holder => time(holder.seconds)],
    ['Statement', 'code', holder => holder.statement]]);
  table('advice', status.advice, 'Advice needs some traffic.', [
    ['For', '', advice => advice.subject],
    ['Setting', '', advice => advice.setting],
    ['Verdict', '', advice => badge(advice.verdict.replaceAll('_', ' '), advice.verdict === 'ok' ? 'ok' : 'warning')],
    ['Now', 'number', advice => advice.current ?? '?'],
    ['Advised', 'number', advice => advice.advised],
    ['Why', 'prose', advice => advice.reason]]);
  table('pins', status.pins, 'No client has been pinned.', [
    ['Reason', '', pin => pin.reason.replaceAll('_', ' ')],
    ['Since start', 'number', pin => count(pin.count)]]);
}

function health(text, tone) {
  Object.assign(document.querySelector('#health'), { textContent: text, className: `badge ${tone}` });
  document.body.classList.toggle('stale', tone === 'error');
}

async function poll() {
  try {
    // A page opened as user:password@host may not fetch a URL that inherits those credentials.
    const url = new URL('status.json', location.origin + location.pathname);
    const response = await fetch(url, { signal: AbortSignal.timeout(5000) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const status = await response.json();
    render(status);
    health(status.ready ? 'live' : 'not ready', status.ready ? 'ok' : 'warning');
  } catch (error) {
    health(`no answer: ${error.message}`, 'error');
  }
  setTimeout(poll, 1000);
}

poll();
