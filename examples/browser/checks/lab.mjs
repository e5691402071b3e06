// Homes behind the kernel's NAT, with coturn between them. See docs/lab.md.

import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const NATLAB = fileURLToPath(new URL('../../../tests/lab/natlab.sh', import.meta.url));
const COTURN = '203.0.113.1';
const HOMES = '198.51.100.0/24';

export const SERVER = '203.0.113.3';
export const STUN = `${SERVER}:3536`;
export const TURN = `lab:lab@${COTURN}`;

const COUNTERS = `add table ip tally
  add counter ip tally direct
  add counter ip tally relayed
  add chain ip tally passing { type filter hook forward priority filter; }
  add rule ip tally passing meta l4proto udp ip saddr ${HOMES} ip daddr ${HOMES} counter name direct
  add rule ip tally passing meta l4proto udp ip saddr ${COTURN} ip daddr ${HOMES} counter name relayed`;

export class Lab {
  #state = mkdtempSync(join(tmpdir(), 'quickmarch-lab-'));

  /** Takes the arguments of `natlab.sh up`. */
  up(...homes) {
    this.#natlab('up', ...homes);
    this.run('core', 'nft', COUNTERS);
  }

  /** The words that, put before a command, run it on a node. */
  on(node) {
    return ['env', `TMPDIR=${this.#state}`, NATLAB, 'exec', node];
  }

  run(node, ...command) {
    return this.#natlab('exec', node, ...command);
  }

  /** Counts the datagrams that reach a home during `action`: `direct` from another, or `relayed` by coturn. */
  async count(action) {
    this.run('core', 'nft', 'reset counters');
    await action();
    const counters = JSON.parse(this.run('core', 'nft', '--json', 'list counters')).nftables.flatMap(it => it.counter ?? []);
    return Object.fromEntries(counters.map(({ name, packets }) => [name, packets]));
  }

  close() {
    this.#natlab('down');
    rmSync(this.#state, { recursive: true });
  }

  #natlab(...args) {
    return execFileSync(NATLAB, args, { encoding: 'utf8', env: { ...process.env, TMPDIR: this.#state } });
  }
}
