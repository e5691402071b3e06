//! Where words go, how a result is shown, and the exit status.

use std::fmt::Write as _;
use std::io::Write;
use std::process::ExitCode;

use console::Term;
use quickmarch::MatchResult;
use quickmarch::sim::{EventKind, PeerReport, Report, Status};

#[derive(Clone, Copy)]
pub struct Output {
    json: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    /// Where text for people goes.
    pub fn term(self) -> Term {
        if self.json { Term::stderr() } else { Term::stdout() }
    }

    /// A reader that has gone, as `head` does, is no reason to end a match.
    pub fn say(self, line: &str) {
        _ = self.term().write_line(line);
    }

    pub fn print_json(self, value: &impl serde::Serialize) {
        if self.json
            && let Ok(text) = serde_json::to_string(value)
        {
            _ = writeln!(std::io::stdout(), "{text}");
        }
    }

    /// Prints a result as JSON, or else as lines for people.
    pub fn show(self, value: &impl serde::Serialize, lines: &[String]) {
        self.print_json(value);
        lines.iter().filter(|_| !self.json).for_each(|line| self.say(line));
    }

    pub fn refuse(self, problem: &str) -> ExitCode {
        self.print_json(&serde_json::json!({ "error": problem }));
        complain(problem);
        ExitCode::from(2)
    }

    pub fn conclude(self, report: &Report) -> ExitCode {
        self.print_json(report);
        if !self.json && report.peers.iter().any(|peer| peer.tick.0 > 0) {
            self.say(&describe(report));
        }
        if report.is_success() {
            return ExitCode::SUCCESS;
        }
        complain(match &report.error {
            Some(error) => error,
            None if has_result(report, MatchResult::Void) => "the match is void: the states parted",
            None if report.commands.lost + report.commands.duplicated > 0 => {
                "commands were lost or ran twice"
            }
            None if report.peers.iter().all(|peer| peer.result.is_none()) => {
                "nobody finished the match"
            }
            None if has_result(report, MatchResult::Unconfirmed) => {
                "the match was split, and its sides ended apart"
            }
            None => "the peers do not agree",
        });
        ExitCode::FAILURE
    }
}

/// Always one line, whatever was typed into it.
pub fn complain(problem: &str) {
    _ = writeln!(std::io::stderr(), "error: {}", quickmarch::printable(problem));
}

fn has_result(report: &Report, result: MatchResult) -> bool {
    report.peers.iter().any(|peer| peer.result == Some(result))
}

fn describe(report: &Report) -> String {
    let Report { commands, latency_ms, turn_ms, .. } = report;
    let mut text = String::from("\n");
    report.peers.iter().for_each(|peer| describe_peer(peer, &mut text));
    _ = write!(
        text,
        "\ncommands  {} issued, {} refused, {} too late, {} lost, {} duplicated\n\
         latency   {} ms mean, {} ms p99\n\
         turns     {} ms at the end, {} to {} ms, {} changes\n\
         pace      {:.2}% stall, speed {:.3}\n\
         upload    {} B/s, largest datagram {} B\n\n{}",
        commands.issued,
        commands.refused,
        commands.unrun,
        commands.lost,
        commands.duplicated,
        latency_ms.mean,
        latency_ms.p99,
        turn_ms.last,
        turn_ms.min,
        turn_ms.max,
        turn_ms.changes,
        report.stall * 100.0,
        report.speed,
        report.upload_bytes_per_s,
        report.largest_datagram,
        match (report.is_success(), has_result(report, MatchResult::Unconfirmed)) {
            (true, true) => "The match was played out, by too few players to confirm its result.",
            (true, false) => "All peers agree.",
            (false, _) if report.peers.iter().all(|peer| peer.result.is_none()) =>
                "The match did not come to its end here.",
            (false, _) => "The peers did NOT finish in agreement.",
        },
    );
    text
}

fn describe_peer(peer: &PeerReport, text: &mut String) {
    let slot = peer.slot.map_or("?".into(), |slot| slot.to_string());
    let checksum = peer.checksum.map_or("none".into(), |checksum| checksum.to_string());
    let status = match peer.status {
        Status::Playing => String::new(),
        status => format!("  ({status:?})").to_lowercase(),
    };
    let result = peer.result.filter(|&result| result != MatchResult::Agreed);
    let result = result.map(|result| format!("  ({result})")).unwrap_or_default();
    _ = writeln!(text, "slot {slot:<2}  tick {}  checksum {checksum}{status}{result}", peer.tick);
    for event in &peer.events {
        let what = match &event.kind {
            EventKind::Dropped { slot, reason, .. } => format!("slot {slot} {reason}"),
            EventKind::Desync { diagnosis: Some(diagnosis), .. } => {
                format!("desync on {diagnosis}")
            }
            EventKind::Resynced { slot: Some(slot), .. } => format!("slot {slot} is repaired"),
            EventKind::RecordingFailed { error, .. } => format!("the recording stopped: {error}"),
            EventKind::Desync { slots, .. } => {
                let slots: Vec<_> = slots.iter().map(ToString::to_string).collect();
                format!("desync between slots {}", slots.join(" and "))
            }
            EventKind::HostChanged { slot: Some(slot), .. } => {
                format!("slot {slot} is the host now")
            }
            EventKind::Rejoined { slot, .. } => format!("slot {slot} is back"),
            EventKind::Slow { slot: Some(slot), speed, .. } => {
                format!("slot {slot} slows the match to {speed}%")
            }
            EventKind::Joined { slot, .. } => format!("slot {slot} has joined"),
            EventKind::Trailing { slot: Some(slot), reason, .. } => {
                format!("slot {slot} {reason}, and trails")
            }
            EventKind::InStep { slot: Some(slot), .. } => format!("slot {slot} is in step again"),
            EventKind::TakenBack => "the ticks from this one on are run again".into(),
            EventKind::Isolated => "cut off from the match".into(),
            EventKind::PlayingOn => "playing on without a quorum".into(),
            EventKind::QuorumRestored => "the match has a quorum again".into(),
            EventKind::FinishedElsewhere { result, .. } => {
                format!("the others have ended the match, {result}")
            }
            EventKind::Saved => "saved".into(),
            EventKind::SaveFailed { error, .. } => format!("not saved: {error}"),
            other => format!("{other:?}"),
        };
        _ = writeln!(text, "         at {:.1} s, tick {}: {what}", event.at_s, event.tick);
    }
}

/// The exit status of a check that was made, with its complaint if it has failed.
pub fn status_of(error: Option<&str>) -> ExitCode {
    error.inspect(|error| complain(error)).map_or(ExitCode::SUCCESS, |_| ExitCode::FAILURE)
}
