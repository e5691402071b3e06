//! How long a delay this peer needs.
//!
//! The measure is [staleness](super::staleness). That one number takes in distance, jitter, loss and the
//! interval between input packets, and a tick stalls just when it exceeds the delay.
//!
//! Covering the worst staleness would let one hiccup set the delay for all. So the need is the
//! least delay at which a little more of it would have saved hardly any stall.

use std::collections::VecDeque;
use std::time::Duration;

use super::schedule::{Cadence, Delay};
use crate::time::{Moment, millis};

/// Only the worst sample of each slice is kept: samples that close would be one stall.
const SLICE: Duration = millis(100);
/// Amounts of stall are for so long a time. A long step up is judged on no more than that.
const RECENT: Duration = millis(10_000);
/// Other steps are judged on this long, so that chance moves the need less often.
const MEMORY: Duration = millis(20_000);
/// The "little more" of delay. One hiccup, however long, can save no more than this.
const STEP: Duration = millis(16);
/// The need rises when a step would have saved over this much stall...
const RISE_ABOVE: Duration = millis(50);
/// ...or if it would have saved over this much on top of a quarter more delay...
const LEAP_ABOVE: Duration = millis(40);
/// ...and then goes, or later falls, to where a step would have saved at most this.
const SETTLE_BELOW: Duration = millis(24);
/// Players prefer a steady delay to a jumpy one.
const HOLD_AFTER_RISE: Duration = millis(8000);
/// Neither the lobby's guess nor a step on the way down is worth holding for long.
const HOLD_OTHERWISE: Duration = millis(2500);

/// On a thin line an input packet may wait its turn for as long as the delay allows, so more delay saves only
/// this much of what it seems to.
const THIN_PERCENT: u32 = 38;
/// After so long in which half the need would have done, the trouble that raised it is over.
const CALM: Duration = millis(3500);

pub struct DelayEstimator {
    rate: Cadence,
    /// When each slice began and its worst staleness, oldest first.
    peaks: VecDeque<(Moment, Duration)>,
    judged_slice: Option<Moment>,
    need: Delay,
    may_fall_at: Moment,
    calm_since: Moment,
    is_thin: bool,
}

impl DelayEstimator {
    pub fn new(now: Moment, rate: Cadence, guess: Delay) -> Self {
        let may_fall_at = now + HOLD_OTHERWISE;
        Self {
            rate,
            peaks: VecDeque::with_capacity((MEMORY.as_millis() / SLICE.as_millis()) as usize + 2),
            judged_slice: None,
            need: guess,
            may_fall_at,
            calm_since: now,
            is_thin: false,
        }
    }

    /// The need stays as long as it was, in ticks of another length.
    pub fn set_cadence(&mut self, rate: Cadence) {
        self.need = rate.ticks_nearest(self.rate.duration_of(self.need.ticks())).into();
        self.rate = rate;
    }

    pub fn sample(&mut self, now: Moment, staleness: Duration) {
        match self.peaks.back_mut() {
            Some((began, peak)) if now - *began < SLICE => *peak = staleness.max(*peak),
            _ => {
                while self.peaks.pop_front_if(|(began, _)| now - *began > MEMORY).is_some() {}
                self.peaks.push_back((now, staleness));
            }
        }
    }

    /// Our own input packets are about to make the others' word from us this stale.
    pub fn raise(&mut self, now: Moment, need: Duration) {
        self.need = self.need.max(self.rate.ticks_covering(need).into());
        (self.may_fall_at, self.calm_since) = (self.may_fall_at.max(now + HOLD_OTHERWISE), now);
    }

    pub fn need(&mut self, now: Moment, is_thin: bool) -> Delay {
        self.is_thin = is_thin;
        let newest = self.peaks.back().map(|&(began, _)| began);
        if newest != self.judged_slice {
            self.judged_slice = newest;
            self.judge(now);
        }
        self.need
    }

    fn judge(&mut self, now: Moment) {
        let current = self.need.ticks();
        // What was calm beside a longer need may be the very trouble that holds up this one.
        let half = self.rate.duration_of(current) / 2;
        if let Some(&(began, _)) = self.peaks.iter().rfind(|&&(_, peak)| peak > half) {
            self.calm_since = self.calm_since.max(began);
        }
        if now - self.calm_since > CALM {
            self.peaks.retain(|&(began, _)| began > self.calm_since);
            self.may_fall_at = now;
        }
        let may_fall = now >= self.may_fall_at && self.need > Delay::MIN && self.peaks.len() > 4;
        let long_step = current + current / 4;
        let (span, spared) = if self.saving(long_step.max(current + 1), now, RECENT) > LEAP_ABOVE {
            // A bad spell tends to get worse, so none of it is left uncovered.
            (RECENT, STEP / 2)
        } else if self.saving(current, now, MEMORY) > RISE_ABOVE
            || may_fall && self.saving(current - 1, now, MEMORY) <= SETTLE_BELOW
        {
            (MEMORY, SETTLE_BELOW)
        } else {
            return;
        };
        let worst = self.peaks.iter().map(|&(_, peak)| peak).max().unwrap_or_default();
        let mut candidates = (0..self.rate.ticks_covering(worst)).rev();
        let too_short = candidates.find(|&ticks| self.saving(ticks, now, span) > spared);
        self.need = Delay::from(too_short.map_or(0, |ticks| ticks + 1));
        let hold = if self.need.ticks() > current { HOLD_AFTER_RISE } else { HOLD_OTHERWISE };
        self.may_fall_at = now + hold;
    }

    /// The stall that one [`STEP`] more than this delay would have saved in a [`RECENT`] time, going by
    /// the last `span`.
    fn saving(&self, ticks: u32, now: Moment, span: Duration) -> Duration {
        let delay = self.rate.duration_of(ticks);
        let peaks = self.peaks.iter().filter(|&&(began, peak)| peak > delay && now - began <= span);
        let saved: Duration = peaks.map(|&(_, peak)| (peak - delay).min(STEP)).sum();
        let known =
            self.peaks.front().map_or(RECENT, |&(first, _)| (now - first).clamp(RECENT, span));
        let percent = if self.is_thin { THIN_PERCENT } else { 100 };
        saved * percent * RECENT.as_secs() as u32 / (known.as_millis() as u32 / 10)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The need in ticks at the end of each second, given the staleness at each millisecond.
    fn needs(seconds: u64, staleness_at: impl Fn(u64) -> u64) -> Vec<u32> {
        let start = Moment::default();
        let mut delay_estimator = DelayEstimator::new(
            start,
            super::super::TickRate::try_from(60).unwrap().at(Default::default()),
            Delay::from(6),
        );
        let samples = (0..seconds * 1000).step_by(20).map(|ms| {
            delay_estimator.sample(start + millis(ms), millis(staleness_at(ms)));
            delay_estimator.need(start + millis(ms), false).ticks()
        });
        samples.collect::<Vec<_>>().into_iter().skip(49).step_by(50).collect()
    }

    #[test]
    fn the_need_rises_within_a_second_and_falls_only_after_a_calm_spell() {
        let needs = needs(40, |ms| if (10_000..20_000).contains(&ms) { 160 } else { 45 });
        assert_eq!([needs[3], needs[9], needs[10], needs[22], needs[24]], [3, 3, 10, 10, 3]);
    }

    #[test]
    fn a_rare_hiccup_does_not_raise_it_and_a_frequent_one_does() {
        let hiccup_every = |period| move |ms| if ms % period == 2000 % period { 300 } else { 45 };
        assert!(needs(60, hiccup_every(12_000))[3..].iter().all(|&need| need == 3));
        assert_eq!(needs(60, hiccup_every(1000))[59], 18);
    }
}
