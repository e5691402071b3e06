//! Bounds how many of the other end's candidates a channel takes.
//!
//! The WebRTC stack probes each, and they are a stranger's word. Those that pass a NAT come last,
//! so places are kept for them, or a machine with many addresses could not be reached.

use super::{Candidate, Reach};

const SHARED_PLACES: usize = 10;
const KEPT_PLACES: usize = 2;

#[derive(Default)]
pub struct Quota {
    shared: usize,
    mapped_v4: usize,
    mapped_v6: usize,
    relayed: usize,
}

impl Quota {
    /// Takes a place for the candidate, if there is one.
    pub fn admit(&mut self, candidate: &Candidate) -> bool {
        let has_kept_place = match candidate.reach {
            Reach::Own => false,
            Reach::MappedV4 => take(&mut self.mapped_v4, KEPT_PLACES),
            Reach::MappedV6 => take(&mut self.mapped_v6, KEPT_PLACES),
            Reach::Relayed => take(&mut self.relayed, KEPT_PLACES),
        };
        has_kept_place || take(&mut self.shared, SHARED_PLACES)
    }
}

fn take(taken: &mut usize, places: usize) -> bool {
    (*taken < places).then(|| *taken += 1).is_some()
}

#[cfg(test)]
mod tests {
    use super::super::candidate;
    use super::*;

    const KINDS: [(&str, &str); 4] = [
        ("10.0.0.1", "host"),
        ("2001:db8::1", "srflx"),
        ("192.0.2.1", "srflx"),
        ("192.0.2.2", "relay"),
    ];

    fn admitted(quota: &mut Quota, (host, kind): (&str, &str)) -> usize {
        let text = |port| format!("candidate:1 1 udp 1 {host} {port} typ {kind}");
        (5000..5100).filter(|&port| quota.admit(&candidate(&text(port)).unwrap())).count()
    }

    #[test]
    fn no_kind_of_candidate_crowds_out_one_that_passes_a_nat() {
        let mut quota = Quota::default();
        assert_eq!(KINDS.map(|kind| admitted(&mut quota, kind)), [10, 2, 2, 2]);
    }

    #[test]
    fn sixteen_are_taken_whichever_kind_comes_first() {
        for first in KINDS {
            let mut quota = Quota::default();
            let counts = [first].into_iter().chain(KINDS).map(|kind| admitted(&mut quota, kind));
            assert_eq!(counts.sum::<usize>(), 16, "{first:?}");
        }
    }
}
