//! Short text that came from another player.

use serde::{Deserialize, Serialize};

use crate::limits::MAX_TEXT_BYTES;

/// A name, a version or a reason. It is bounded, and safe to print on one line of a terminal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Text(String);

impl Text {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn fits(text: &str) -> bool {
        text.len() <= MAX_TEXT_BYTES && !text.contains(steers_display)
    }
}

/// Another player's text, made safe to show on one line: control characters, and the marks that
/// turn text around, become spaces. Names are like that already. Markup is left as it is.
///
/// ```
/// assert_eq!(quickmarch::printable("gg\x1b[2J\n"), "gg [2J ");
/// ```
pub fn printable(text: &str) -> String {
    text.replace(steers_display, " ")
}

/// The text, cut and made printable as a [`Text`] is.
pub(crate) fn tame(text: &str) -> String {
    printable_within(text, MAX_TEXT_BYTES)
}

pub(crate) fn printable_within(text: &str, bytes: usize) -> String {
    printable(&text[..text.floor_char_boundary(bytes)])
}

/// Control characters, line breaks, and the marks that turn text around.
fn steers_display(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(tame(text))
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec;

    #[test]
    fn text_from_the_network_is_cut_and_cannot_steer_a_terminal() {
        let receive = |text: &str| codec::decode::<Text>(&codec::encode(text).unwrap()).unwrap().0;
        assert_eq!(receive("a\x1b[2J\n\u{202e}b"), "a [2J  b");
        assert_eq!(receive(&"€".repeat(100)), "€".repeat(42));
    }
}
