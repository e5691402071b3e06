// Runs the checks. Start it through ../check, which makes the network that it expects.

import assert from 'node:assert/strict';
import { networkInterfaces } from 'node:os';
import { CHECKS } from './checks.mjs';
import { Chromium } from './chromium.mjs';
import { ADDRESS, Stage, until } from './stage.mjs';

const [target, only] = process.argv.slice(2);
const chosen = Object.entries(CHECKS).filter(([name]) => name.includes(only));
assert.ok(chosen.length, `no check has "${only}" in its name`);
await until('the namespace of ../check is up', () => networkInterfaces().lan?.[0].address === ADDRESS);

const chromium = new Chromium();

let failures = 0;
for (const [name, check] of chosen) {
  const stage = new Stage({ chromium, target });
  const began = Date.now();
  try {
    const line = await check(stage);
    assert.deepEqual(stage.actors.flatMap(actor => actor.faults()), []);
    console.log(`ok    ${name} (${Math.round((Date.now() - began) / 1000)} s): ${line}`);
  } catch (error) {
    failures++;
    console.log(`FAIL  ${name}: ${error.message}`);
    for (const actor of stage.actors) {
      const log = await (async () => actor.log())().catch(String);
      console.log([`-- ${actor.name}`, log, ...actor.faults()].join('\n'));
    }
  }
  await stage.clear();
}
console.log(`${chosen.length - failures} passed, ${failures} failed`);
await chromium.close();
process.exit(failures ? 1 : 0);
