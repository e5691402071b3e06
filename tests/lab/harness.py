"""Drives natlab.sh, and the quickmarch processes inside a lab."""

import itertools
import json
import os
import re
import subprocess
import threading
import time
from pathlib import Path

NATLAB = Path(__file__).with_name("natlab.sh")
SERVE = "203.0.113.3:3536"
COTURN = "203.0.113.1:3478"
ROOMS = ["--rooms", f"ws://{SERVE}"]
STUN = ["--stun", SERVE]
TURN = ["--turn", f"lab:lab@{COTURN}"]
# How long anything may take beyond the time that it is meant to take.
PATIENCE = 25


class Failed(Exception):
    """A check did not hold."""


def require(condition, complaint):
    if not condition:
        raise Failed(complaint)


class Process:
    """One program that ends by printing JSON, with the time of each line that it says."""

    def __init__(self, name, command, env):
        self.name, self.lines, self.ended = name, [], None
        self.started = time.monotonic()
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
        )
        self._news = threading.Condition()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self._child.stderr:
            with self._news:
                self.lines.append((time.monotonic(), line.rstrip()))
                self._news.notify_all()
        with self._news:
            self.ended = time.monotonic()
            self._news.notify_all()

    def last_words(self):
        return f"{self.name} last said {[line for _, line in self.lines[-2:]]}"

    def says(self, pattern):
        """Waits for a line that matches, and returns when it came."""

        def heard():
            return next((at for at, line in self.lines if re.search(pattern, line)), None)

        with self._news:
            self._news.wait_for(lambda: heard() or self.ended, PATIENCE)
            require(heard(), f"no line matches {pattern!r}; {self.last_words()}")
            return heard()

    def reaches(self, second):
        """Waits until so much of the match has been played."""
        with self._news:
            self._news.wait_for(lambda: self._tick() >= 60 * second or self.ended, second + PATIENCE)
            require(not self.ended and self._tick() >= 60 * second, self.last_words())

    def _tick(self):
        ticks = (re.search(r" tick +(\d+) ", line) for _, line in reversed(self.lines))
        return next((int(tick[1]) for tick in ticks if tick), 0)

    def route_changes(self):
        """Each time that a link was made or moved: when, to which peer, and its route."""
        found = ((at, re.fullmatch(r"route to .*?(\d+)\)?: (\w+)", line)) for at, line in self.lines)
        return [(at, *match.groups()) for at, match in found if match]

    def result(self, status=0, within=0):
        """Waits for the end, and returns the JSON."""
        with self._news:
            ended = self._news.wait_for(lambda: self.ended, within + PATIENCE)
        require(ended, f"it does not end; {self.last_words()}")
        output, actual = self._child.stdout.read(), self._child.wait()
        require(actual == status, f"exit status {actual}, not {status}; {self.last_words()}")
        return json.loads(output)

    def kill(self):
        self._child.kill()
        self._child.wait()


class Lab:
    """A lab with `quickmarch serve` running. Homes are numbered from 1."""

    _numbers = itertools.count(1)

    def __init__(self, binary, *arguments):
        self._binary, self._arguments, self._processes = binary, arguments, []
        self._env = {**os.environ, "NATLAB": f"qm{os.getpid()}-{next(self._numbers)}"}

    def __enter__(self):
        try:
            self.natlab("up", *self._arguments)
            self.server = self.start("pub", "serve", "--listen", ":3536")
            deadline = time.monotonic() + PATIENCE
            while not self.natlab("exec", "pub", "ss", "-Hltn", "sport = :3536"):
                require(time.monotonic() < deadline, self.server.last_words())
                time.sleep(0.05)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
        self.natlab("down")

    def natlab(self, *arguments):
        # In a session of its own, so that Ctrl-C cannot leave a lab half removed.
        done = subprocess.run(
            [NATLAB, *map(str, arguments)],
            env=self._env, capture_output=True, text=True, errors="replace", start_new_session=True,
        )
        require(done.returncode == 0, f"natlab.sh {arguments[0]}: {done.stderr.strip()}")
        return done.stdout

    def trust_coturn(self):
        """Programs that start from now on accept coturn's certificate."""
        self._env["SSL_CERT_FILE"] = self.natlab("certificate").strip()

    def start(self, node, *arguments):
        return self._run(node, self._binary, "--json", *arguments)

    def start_example(self, node, name, *arguments):
        """Runs an example from the same build as the binary."""
        program = Path(self._binary).with_name("examples") / name
        require(program.is_file(), f"there is no {program}: build with --features ggrs --examples")
        return self._run(node, program, *arguments)

    def _run(self, node, *program):
        command = [NATLAB, "exec", node, *map(str, program)]
        self._processes.append(Process(node, command, self._env))
        return self._processes[-1]

    def host(self, servers, players=2, seconds=3):
        """Hosts from home 1, and waits until the room is open."""
        match = ["--players", players, "--seconds", seconds, "--room", "LAB123"]
        host = self.start("h1", "host", "--name", "home1", *match, *servers)
        host.says("^room code")
        return host

    def join(self, home, servers, code="lab123"):
        return self.start(f"h{home}", "join", code, "--name", f"home{home}", *servers)


class Match:
    """A match that every peer has played to the same end, with nobody dropped."""

    def __init__(self, peers, seconds):
        self._seconds = seconds
        self._reports = [peer.result(within=seconds) for peer in peers]
        ends = [report["peers"][0] for report in self._reports]
        outcomes = {(end["tick"], end["checksum"]) for end in ends}
        require(len(outcomes) == 1, f"the peers ended differently: {outcomes}")
        tick, self.checksum = outcomes.pop()
        require(tick == 60 * seconds and self.checksum, f"the match ended at tick {tick}")
        require(all(report["agreed"] for report in self._reports), "the peers do not agree")
        events = [event for end in ends for event in end["events"]]
        require(not events, f"the match was disturbed: {events}")
        self._ends = dict(enumerate(ends, 1))

    def routes(self, a, b):
        """The routes between two homes at the end, as the two report them."""
        ends = self._ends
        return {ends[x]["routes"].get(str(ends[y]["slot"])) for x, y in [(a, b), (b, a)]}

    def require_route(self, a, b, *allowed):
        routes = self.routes(a, b)
        require(routes <= set(allowed), f"homes {a} and {b} use {routes}, not {' or '.join(allowed)}")

    def stall(self):
        """All the stalls of the worst-off peer after the first 5 s, added up, in seconds."""
        return max(r["stall"] * (self._seconds - 5) / r["speed"] for r in self._reports)
