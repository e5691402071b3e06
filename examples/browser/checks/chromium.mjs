// Headless Chromium, driven through the DevTools protocol on a pipe.

import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const FLAGS = [
  '--headless', '--remote-debugging-pipe', '--disable-gpu', '--disable-quic', '--no-first-run',
  '--disable-background-networking', '--disable-component-update', '--disable-sync',
  '--disable-dev-shm-usage', '--no-proxy-server', '--window-size=1200,860',
  ...(process.getuid() === 0 ? ['--no-sandbox'] : []),
];

/** Emits each event of a tab under the id of its session. */
export class Chromium extends EventEmitter {
  #profile = mkdtempSync(join(tmpdir(), 'quickmarch-chromium-'));
  #process;
  #calls = 0;

  constructor(launcher = []) {
    super();
    const [path, ...args] = [...launcher, 'chromium', ...FLAGS, `--user-data-dir=${this.#profile}`, 'about:blank'];
    this.#process = spawn(path, args, { detached: true, stdio: ['ignore', 'ignore', 'ignore', 'pipe', 'pipe'] });
    let unread = '';
    this.#process.stdio[4].setEncoding('utf8').on('data', text => {
      const messages = (unread + text).split('\0');
      unread = messages.pop();
      for (const message of messages.map(json => JSON.parse(json))) {
        this.emit(message.id ?? message.sessionId, message);
      }
    });
  }

  async call(method, params = {}, sessionId = undefined) {
    const id = ++this.#calls;
    this.#process.stdio[3].write(`${JSON.stringify({ id, method, params, sessionId })}\0`);
    const [{ result, error }] = await once(this, id, { signal: AbortSignal.timeout(60_000) })
      .catch(() => [{ error: { message: 'Chromium does not answer' } }]);
    if (error) throw new Error(`${method}: ${error.message}`);
    return result;
  }

  async close() {
    // Its helpers would outlive it, and go on writing to the profile.
    await Promise.all([once(this.#process, 'exit'), process.kill(-this.#process.pid, 'SIGKILL')]);
    await rm(this.#profile, { recursive: true, force: true, maxRetries: 10 });
  }
}
