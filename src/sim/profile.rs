//! The conditions on a simulated network.

use std::str::FromStr;
use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::InputError;
use crate::time::{from_micros, micros, millis};

const LONGEST_DELAY_MS: f64 = 60_000.0;
const STEP_RISES: Duration = Duration::from_secs(60);
const STEP_FALLS: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Conditions {
    delay: Duration,
    jitter: Duration,
    loss: f64,
}

const fn conditions(delay_ms: u64, jitter_ms: u64, loss_percent: f64) -> Conditions {
    Conditions { delay: millis(delay_ms), jitter: millis(jitter_ms), loss: loss_percent / 100.0 }
}

const BROADBAND: Conditions = conditions(20, 3, 0.5);
const INTERCONTINENTAL: Conditions = conditions(125, 10, 1.0);

/// The delay, jitter and loss between any two machines. Each datagram draws its own.
///
/// It parses from a name, or from `DELAY[,JITTER[,LOSS_PERCENT]]` in milliseconds one way:
///
/// | name | one-way delay | loss |
/// |---|---|---|
/// | `lan` | 1 ms | 0 |
/// | `broadband` (the default) | 20 ± 3 ms | 0.5% |
/// | `wifi` | 35 ± 20 ms | 2% |
/// | `intercontinental` | 125 ± 10 ms | 1% |
/// | `awful` | 250 ± 60 ms | 10% |
/// | `step` | broadband, but intercontinental from 60 s to 120 s | |
/// | `modem` | broadband behind a 28.8 kbit/s uplink | |
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Profile {
    usual: Conditions,
    during_step: Conditions,
    uplink_bits_per_second: Option<u64>,
}

impl Default for Profile {
    fn default() -> Self {
        Self::steady(BROADBAND)
    }
}

impl Profile {
    fn steady(usual: Conditions) -> Self {
        Self { usual, during_step: usual, uplink_bits_per_second: None }
    }

    /// Puts each machine behind a line of this speed, with a queue of two seconds.
    #[must_use]
    pub fn with_uplink(self, bits_per_second: u64) -> Self {
        Self { uplink_bits_per_second: Some(bits_per_second.max(1)), ..self }
    }

    /// How long a datagram takes, `elapsed` into the match, or `None` if it is lost.
    pub(super) fn transit(&self, elapsed: Duration, rng: &mut ChaCha8Rng) -> Option<Duration> {
        let stepped = (STEP_RISES..STEP_FALLS).contains(&elapsed);
        let Conditions { delay, jitter, loss } =
            if stepped { self.during_step } else { self.usual };
        let jitter = rng.random_range(-micros(jitter)..=micros(jitter));
        (!rng.random_bool(loss)).then(|| from_micros(micros(delay) + jitter))
    }
}

impl FromStr for Profile {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "lan" => Self::steady(conditions(1, 0, 0.0)),
            "broadband" => Self::default(),
            "wifi" => Self::steady(conditions(35, 20, 2.0)),
            "intercontinental" => Self::steady(INTERCONTINENTAL),
            "awful" => Self::steady(conditions(250, 60, 10.0)),
            "step" => Self { during_step: INTERCONTINENTAL, ..Self::default() },
            "modem" => Self::default().with_uplink(28_800),
            figures => Self::steady(parse_figures(figures)?),
        })
    }
}

fn parse_figures(text: &str) -> Result<Conditions, InputError> {
    let figures: Result<Vec<f64>, _> =
        text.split(',').map(|figure| figure.trim().parse()).collect();
    let (delay, jitter, loss) = match figures.as_deref() {
        Ok(&[delay]) => (delay, 0.0, 0.0),
        Ok(&[delay, jitter]) => (delay, jitter, 0.0),
        Ok(&[delay, jitter, loss]) => (delay, jitter, loss),
        _ => {
            return Err(InputError::new(
                "expected lan, broadband, wifi, intercontinental, awful, step, modem, or \
                 DELAY[,JITTER[,LOSS_PERCENT]]",
            ));
        }
    };
    if !(0.0..=LONGEST_DELAY_MS).contains(&delay) {
        return Err(InputError::new(format!("the delay must be from 0 to {LONGEST_DELAY_MS} ms")));
    } else if !(0.0..=delay).contains(&jitter) {
        return Err(InputError::new("the jitter must be from 0 to the delay"));
    } else if !(0.0..=100.0).contains(&loss) {
        return Err(InputError::new("the loss must be from 0 to 100 percent"));
    }
    let [delay, jitter] = [delay, jitter].map(|ms| Duration::from_secs_f64(ms.abs() / 1000.0));
    Ok(Conditions { delay, jitter, loss: loss / 100.0 })
}

/// One machine's line: datagrams wait their turn, and are dropped when the queue is full.
#[derive(Default)]
pub(super) struct Uplink {
    free_at: Duration,
}

impl Uplink {
    const QUEUE: Duration = Duration::from_secs(2);

    /// When the last bit of a datagram of `bytes` on the wire will have left.
    pub fn departure(
        &mut self,
        now: Duration,
        bytes: usize,
        profile: &Profile,
    ) -> Option<Duration> {
        let Some(speed) = profile.uplink_bits_per_second else { return Some(now) };
        let done = self.free_at.max(now) + Duration::from_micros(bytes as u64 * 8_000_000 / speed);
        (done - now <= Self::QUEUE).then(|| {
            self.free_at = done;
            done
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn a_profile_gives_the_delay_and_loss_that_it_names() {
        let (profile, rng) =
            ("80, 15, 3".parse::<Profile>().unwrap(), &mut ChaCha8Rng::seed_from_u64(0));
        let delays: Vec<_> =
            (0..100_000).filter_map(|_| profile.transit(Duration::ZERO, rng)).collect();
        assert!((96_800..97_200).contains(&delays.len()));
        assert_eq!(delays.iter().min().unwrap().as_millis(), 65);
        assert!((94..=95).contains(&delays.iter().max().unwrap().as_millis()));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "dsl", "-5", "NaN", "inf", "10,20", "10,5,101", "1,1,1,1"] {
            assert!(text.parse::<Profile>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_modem_queues_two_seconds_and_drops_the_rest() {
        let (mut line, modem) = (Uplink::default(), "modem".parse().unwrap());
        let sent = (0..100).filter_map(|_| line.departure(Duration::ZERO, 360, &modem));
        assert_eq!(sent.last(), Some(Duration::from_secs(2)));
    }
}
