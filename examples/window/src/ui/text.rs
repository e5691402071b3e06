//! Making text fit to show, whoever wrote it.

pub const MAX_NAME: usize = 16;

/// At most `limit` characters, with a space for each that would break a line or turn it around.
pub fn plain(text: &str, limit: usize) -> String {
    quickmarch::printable(text).chars().take(limit).collect()
}

pub fn name(text: &str) -> String {
    match plain(text, MAX_NAME).trim() {
        "" => "Nameless".into(),
        name => name.into(),
    }
}

/// Breaks text into lines that fit: between words if it can, and otherwise within one.
pub fn wrap(text: &str, width: f32, width_of: impl Fn(char) -> f32) -> Vec<String> {
    let mut lines = Vec::new();
    let (mut line, mut used) = (String::new(), 0.0);
    for character in text.chars() {
        if used + width_of(character) > width && character != ' ' && !line.is_empty() {
            let rest = line.split_off(line.rfind(' ').map_or(line.len(), |space| space + 1));
            lines.push(line.trim_end().to_owned());
            (used, line) = (rest.chars().map(&width_of).sum(), rest);
        }
        line.push(character);
        used += width_of(character);
    }
    lines.push(line);
    lines
}

pub fn clock(ticks: u32, tick_rate: u32) -> String {
    let seconds = ticks / tick_rate.max(1);
    format!("{}:{:02}", seconds / 60, seconds % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_spaces_and_long_text_is_cut() {
        assert_eq!(plain("a\x1b[2J\n\u{202e}b\0", 99), "a [2J  b ");
        assert_eq!(name(&"€".repeat(100)), "€".repeat(MAX_NAME));
        assert_eq!(name("\r\n"), "Nameless");
    }

    #[test]
    fn lines_break_between_words_unless_a_word_is_too_long() {
        assert_eq!(wrap("to the left", 6.0, |_| 1.0), ["to the", "left"]);
        assert_eq!(wrap("a ééééééé", 4.0, |_| 1.0), ["a", "éééé", "ééé"]);
    }
}
