//! When survivors who lack a quorum stop waiting for one, and fork.

use super::Timeouts;
use crate::time::Moment;

/// Those whom we still hear, with ourselves and with the players who have come back by ticket.
#[derive(Clone, Copy)]
pub(super) struct Survivors {
    pub count: u32,
    pub has_quorum_with_tickets: bool,
    pub is_last_of_two: bool,
}

/// Whether our own line works, as the servers show it while the only other player is silent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OwnLine {
    Up,
    Down,
}

pub(super) struct Isolation {
    timeouts: Timeouts,
    since: Option<Moment>,
    plays_on_at: Option<Moment>,
    is_told_to_play_on: bool,
    own_line: OwnLine,
    /// When we last found ourselves without a quorum and with our own line down.
    cut_off_at: Moment,
    probed_at: Moment,
}

impl Isolation {
    pub fn new(timeouts: Timeouts) -> Self {
        Self {
            timeouts,
            since: None,
            plays_on_at: None,
            is_told_to_play_on: false,
            own_line: OwnLine::Up,
            cut_off_at: Moment::LONG_AGO,
            probed_at: Moment::LONG_AGO,
        }
    }

    /// Notes what the servers show, and returns whether to ask them now. `opponent_lost_at` is when the
    /// only other player becomes a suspect, if there is just one and it is silent.
    pub fn wants_probe(
        &mut self,
        now: Moment,
        opponent_lost_at: Option<Moment>,
        server_heard_at: Option<Moment>,
    ) -> bool {
        // An answer from early in the silence may have been on its way when the line failed.
        let window = self.timeouts.silence / 2;
        let counts_from = opponent_lost_at.map(|at| at - window);
        let is_unproven = counts_from.zip(server_heard_at).is_some_and(|(from, at)| at < from);
        self.own_line = if is_unproven { OwnLine::Down } else { OwnLine::Up };
        let is_due = is_unproven && Some(now) >= counts_from && now >= self.probed_at + window;
        if is_due {
            self.probed_at = now;
        }
        is_due
    }

    /// Call for as long as there is no quorum.
    pub fn may_fork(&mut self, now: Moment, survivors: Survivors) -> bool {
        let since = *self.since.get_or_insert(now);
        self.plays_on_at = if self.is_told_to_play_on || survivors.has_quorum_with_tickets {
            Some(now)
        } else if survivors.count > 1 {
            Some(self.ends_after(since))
        } else if !survivors.is_last_of_two {
            None
        } else if self.own_line == OwnLine::Down {
            self.cut_off_at = now;
            None
        } else {
            // After an outage of ours the other has probably played on, and we get time to find it.
            Some(since.max(self.cut_off_at + self.timeouts.silence))
        };
        self.plays_on_at.is_some_and(|at| now >= at)
    }

    /// When several survivors play on, if they have had no quorum since then.
    pub fn ends_after(&self, since: Moment) -> Moment {
        since + self.timeouts.quorum
    }

    pub fn plays_on_at(&self) -> Option<Moment> {
        self.plays_on_at
    }

    pub fn play_on(&mut self) {
        self.is_told_to_play_on = true;
    }

    /// There is a quorum again, or a new view.
    pub fn end(&mut self) {
        (self.since, self.plays_on_at, self.is_told_to_play_on) = (None, None, false);
        self.cut_off_at = Moment::LONG_AGO;
    }
}
