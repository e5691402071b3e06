//! The short name by which players find a host.

use std::fmt;
use std::str::FromStr;

/// No two of these are confused when read out or copied by hand, and with no vowels they spell
/// no words.
const ALPHABET: &[u8] = b"23456789BCDFGHJKMNPQRSTVWXZ";
/// 387 million codes.
const GENERATED_LENGTH: usize = 6;
const LONGEST: usize = 32;

/// The name of a room: up to 32 letters and digits. Case, spaces and dashes do not matter.
///
/// ```
/// let code: quickmarch::RoomCode = " k7q-x2m ".parse()?;
/// assert_eq!(code.to_string(), "K7QX2M");
/// # Ok::<(), quickmarch::ParseCodeError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RoomCode(String);

/// The text is not a [`RoomCode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a room code is 1 to {LONGEST} letters and digits")]
#[non_exhaustive]
pub struct ParseCodeError;

impl RoomCode {
    pub(crate) fn from_random(mut random: u64) -> Self {
        let letters = std::iter::repeat_with(|| {
            let letter = ALPHABET[(random % ALPHABET.len() as u64) as usize];
            random /= ALPHABET.len() as u64;
            char::from(letter)
        });
        Self(letters.take(GENERATED_LENGTH).collect())
    }
}

impl FromStr for RoomCode {
    type Err = ParseCodeError;

    fn from_str(text: &str) -> Result<Self, ParseCodeError> {
        let code = text.replace(|c: char| c.is_whitespace() || c == '-', "").to_ascii_uppercase();
        let fits = (1..=LONGEST).contains(&code.len())
            && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
        fits.then_some(Self(code)).ok_or(ParseCodeError)
    }
}

impl fmt::Display for RoomCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
