// The figures of the whole process: tiles and charts.

import { chart, latest } from './chart.js';
import { element, show } from './dom.js';
import { count, percent, plural, time } from './format.js';

function tile(label, value, detail, tone = '') {
  return element('div', '', element('dt', '', label), element('dd', tone, value, element('small', '', detail)));
}

function waiting({ waiting, heldLogins, longestWait }) {
  const logins = heldLogins ? `${plural(heldLogins, 'login')}, ` : '';
  return tile('Waiting', count(waiting), waiting ? `${logins}longest ${time(longestWait)}` : 'no queue',
    longestWait >= 1 ? 'amber' : '');
}

export function drawOverview(status) {
  const { timeline, failures } = status;
  const now = key => latest(timeline, key);
  show('tiles',
    tile('Queries per second', count(now('queries')), `${percent(now('sharedShare'))} shared`),
    tile('Query time, median', time(now('queryP50')), `99th percentile ${time(now('queryP99'))}`),
    tile('Clients', count(status.clients), `${count(status.pinned)} pinned, ${count(status.logins)} logging in`),
    tile('Server connections', count(status.servers), `${count(status.busy)} in use`),
    waiting(status),
    tile('Errors in 5 minutes', count(failures), `not counting ${count(status.sqlErrors)} in SQL`, failures ? 'red' : ''));
  show('charts',
    chart('Throughput per second', timeline, count, 10, [
      ['queries', 'queries', 'blue'], ['transactions', 'transactions', 'amber'], ['shared', 'shared', 'green']]),
    chart('Query time', timeline, time, 0.001, [
      ['queryP50', 'median', 'blue'], ['queryP99', '99th percentile', 'amber']]),
    chart('Wait for a connection', timeline, time, 0.001, [
      ['waitMean', 'mean', 'blue'], ['waitLongest', 'longest', 'amber']]),
    chart('Errors per second', timeline, count, 2, [
      ['sqlErrors', 'in SQL', 'blue'], ['timeouts', 'timed out', 'red'], ['failures', 'other', 'amber']]));
}
