//! The ladder's server. It has nothing of the game but its name, and the type of its outcome.

use std::collections::BTreeMap;

use quickmarch::{IdentityKey, MatchResult, ResultError, SeatId, SignedResult};

pub struct Account {
    pub name: String,
    pub wins: u32,
    pub losses: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Unproven(#[from] ResultError),
    #[error("the ladder did not pair these players for this match")]
    OtherMatch,
    #[error("the match has been counted already")]
    Counted,
    #[error("the match is {0}")]
    NotAgreed(MatchResult),
    #[error("the outcome names no player as the winner")]
    NoWinner,
}

struct Pairing {
    players: [IdentityKey; 2],
    is_counted: bool,
}

pub struct Ladder {
    game: &'static str,
    referees: Vec<IdentityKey>,
    accounts: BTreeMap<IdentityKey, Account>,
    pairings: Vec<Pairing>,
}

impl Ladder {
    pub fn new(game: &'static str, referees: Vec<IdentityKey>) -> Self {
        Self { game, referees, accounts: BTreeMap::new(), pairings: Vec::new() }
    }

    pub fn register(&mut self, key: IdentityKey, name: &str) {
        self.accounts.entry(key).or_insert(Account { name: name.into(), wins: 0, losses: 0 });
    }

    /// Returns the number that the match must have as its settings. So no friendly game counts.
    pub fn pair(&mut self, players: [IdentityKey; 2]) -> usize {
        self.pairings.push(Pairing { players, is_counted: false });
        self.pairings.len() - 1
    }

    /// Counts a result, whoever brings it, and returns the winner.
    pub fn hand_in(&mut self, file: &[u8]) -> Result<IdentityKey, Refusal> {
        let proven = SignedResult::verify(file, &self.referees)?;
        let number: usize = proven.settings.decode().map_err(|_| Refusal::OtherMatch)?;
        let pairing = self.pairings.get_mut(number).ok_or(Refusal::OtherMatch)?;
        let players: Vec<_> = proven.participants.iter().filter(|it| it.seat.is_some()).collect();
        let has_played = |&key| players.iter().any(|player| player.identity == Some(key));
        // A save could have any state in it.
        let is_from_the_start = proven.resumed.is_none();
        if proven.game != self.game
            || !is_from_the_start
            || players.len() != 2
            || !pairing.players.iter().all(has_played)
        {
            return Err(Refusal::OtherMatch);
        } else if pairing.is_counted {
            return Err(Refusal::Counted);
        } else if proven.result != MatchResult::Agreed {
            return Err(Refusal::NotAgreed(proven.result));
        }
        let seat: SeatId = proven.outcome.decode().map_err(|_| Refusal::NoWinner)?;
        let winner = players.iter().find(|it| it.seat == Some(seat)).ok_or(Refusal::NoWinner)?.key;
        pairing.is_counted = true;
        for key in pairing.players {
            if let Some(account) = self.accounts.get_mut(&key) {
                *if key == winner { &mut account.wins } else { &mut account.losses } += 1;
            }
        }
        Ok(winner)
    }

    /// The best first.
    pub fn standings(&self) -> Vec<&Account> {
        let mut accounts: Vec<_> = self.accounts.values().collect();
        accounts.sort_by_key(|account| (std::cmp::Reverse(account.wins), account.losses));
        accounts
    }
}
