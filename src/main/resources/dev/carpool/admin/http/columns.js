// What each table shows of its rows.

import { bar } from './chart.js';
import { badge, element } from './dom.js';
import { count, percent, time, words } from './format.js';

const TONES = {
  ok: 'green', up: 'green', active: 'blue', queueing: 'blue', unknown: 'gray',
  early: 'green', shares: 'green', alone: 'blue',
  down: 'red', stuck: 'red', timed_out: 'red', refused: 'red',
};

export const tone = label => TONES[label] ?? 'amber';
export const state = label => badge(words(label), tone(label));

const note = text => text ? element('small', '', text) : null;
const lines = (...parts) => element('span', '', ...parts);

function usage({ busy, servers, size }) {
  return element('span', 'usage', bar(Math.max(size, servers), ['green', servers], ['blue', busy]),
    `${busy} in use, ${servers} open, limit ${size}`);
}

export const POOLS = [
  ['Pool', 'name', pool => lines(pool.pool, note(pool.mode !== 'transaction' && `${pool.mode} mode`))],
  ['State', 'state', pool => state(pool.state)],
  ['Server connections', 'wide', usage],
  ['Clients', 'number', pool => count(pool.clients)],
  ['Waiting', 'number', pool => count(pool.waiting)],
  ['Longest wait', 'number', pool => time(pool.longestWait)],
  ['Queries/s', 'number minor', pool => count(pool.queries)],
  ['Shared', 'number minor', pool => percent(pool.sharedShare)],
];

export const CLIENTS = [
  ['Application', 'name', client => lines(client.application || '(no name)', note(`${client.address} · id ${client.id}`))],
  ['State', 'state', client => lines(state(client.state), note(words(client.pin)))],
  ['Pool', 'text wide', client => client.pool],
  ['For', 'number', client => time(client.seconds)],
  ['Server PID', 'number', client => client.pid],
  ['Statement', 'code wide', client => client.statement || null],
];

export const HOSTS = [
  ['Host', 'name', host => host.host],
  ['State', 'state', host => state(host.state)],
  ['Role', 'text wide', host => lines(host.role === 'unknown' ? 'not known yet' : host.role, note(host.chosen && host.state === 'up' && 'gets new connections'))],
  ['Lag', 'number', host => host.lag === null ? null : time(host.lag)],
  ['Timeline', 'number', host => host.timeline],
  ['Last error', 'prose wide', host => host.error && lines(host.error, note(`${time(host.errorAge)} ago`))],
];

export const READING_HOSTS = [
  ...HOSTS.slice(0, -1),
  ['Reads', 'number', host => lines(percent(host.readShare), note(`${count(host.reads)} since the start`))],
  HOSTS.at(-1),
];

export const STATEMENTS = [
  ['Statement', 'code wide', statement => statement.statement],
  ['Pool', 'text wide', statement => statement.pool],
  ['Handling', 'handling wide', statement => lines(state(statement.handling), note(statement.why))],
  ['Calls', 'number', statement => count(statement.calls)],
  ['Errors', 'number', statement => count(statement.errors)],
  ['Mean', 'number', statement => time(statement.seconds / statement.calls)],
  ['Total', 'number', statement => time(statement.seconds)],
  ['Holding', 'number', statement => time(statement.holding)],
];

export const ADVICE = [
  ['For', 'name', advice => advice.subject],
  ['Verdict', 'state', advice => state(advice.verdict)],
  ['Setting', 'setting', advice => advice.setting],
  ['Now', 'number', advice => advice.current],
  ['Advised', 'number', advice => advice.advised],
  ['Why', 'prose wide', advice => advice.reason],
];

export const REASONS = [
  ['Reason', 'name', row => words(row.reason)],
  ['Count', 'number state', row => count(row.count)],
];

export const LISTENERS = [
  ['Address', 'name', listener => lines(listener.address, note(listener.socket))],
  ['Name', 'text', listener => listener.name],
  ['TLS', 'text', listener => listener.tls],
];
