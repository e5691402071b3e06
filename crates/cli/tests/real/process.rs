//! Runs the `quickmarch` binary.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Command, Stdio};

use serde_json::Value;

pub struct Process {
    child: Child,
    stderr: BufReader<ChildStderr>,
}

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.stdout, self.stderr))
    }
}

impl Process {
    pub fn start(arguments: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_quickmarch"));
        command.args(arguments.split_whitespace()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { stderr: BufReader::new(child.stderr.take().unwrap()), child }
    }

    /// Reads standard error up to a line with `marker`, and returns the rest of that line.
    pub fn read_after(&mut self, marker: &str) -> String {
        let mut lines = self.stderr.by_ref().lines().map(Result::unwrap);
        let rest = lines.find_map(|line| Some(line.split_once(marker)?.1.to_owned()));
        rest.unwrap_or_else(|| panic!("it never said {marker:?}"))
    }

    /// Sends it a signal, such as `INT` for Ctrl-C.
    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    pub fn finish(mut self) -> Outcome {
        let (mut stdout, mut stderr) = (String::new(), String::new());
        self.stderr.read_to_string(&mut stderr).unwrap();
        self.child.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
        Outcome { status: self.child.wait().unwrap().code().unwrap(), stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn run(arguments: &str) -> Outcome {
    Process::start(arguments).finish()
}
