//! Players' names, as people type them.

use unicode_normalization::UnicodeNormalization;

use crate::limits::MAX_TEXT_BYTES;
use crate::text::Text;

/// What is left of a name without its letter case, its spacing, and the way in which a keyboard has
/// composed its characters.
pub fn folded(name: &str) -> String {
    let is_visible = |character: &char| {
        !matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
    };
    let plain: String = name.nfkc().filter(is_visible).flat_map(char::to_lowercase).collect();
    plain.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The name, with a number after it if that is needed to tell it from those that are `taken`.
pub fn distinct<'a>(wanted: &Text, taken: impl Iterator<Item = &'a str>) -> Text {
    let taken: std::collections::BTreeSet<_> = taken.map(folded).collect();
    let numbered = (2..).map(|number| {
        let (stem, suffix) = (stem(wanted.as_str().trim_end()), format!(" ({number})"));
        format!("{}{suffix}", &stem[..stem.floor_char_boundary(MAX_TEXT_BYTES - suffix.len())])
            .into()
    });
    let mut names = std::iter::once(wanted.clone()).chain(numbered);
    names.find(|name| !taken.contains(&folded(name.as_str()))).expect("numbers do not run out")
}

/// The name without the number that [`distinct`] may have added.
pub fn stem(name: &str) -> &str {
    let parts = name.strip_suffix(')').and_then(|rest| rest.rsplit_once(" ("));
    parts.filter(|(_, number)| number.parse::<u8>().is_ok()).map_or(name, |(stem, _)| stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_read_alike_get_numbers_and_still_fit() {
        let after = |wanted: &str, taken: &[&str]| {
            String::from(distinct(&wanted.into(), taken.iter().copied()))
        };
        assert_eq!(after("Ann", &["Bob"]), "Ann");
        assert_eq!(after("ann ", &["Ann", "ANN (2)"]), "ann (3)");
        assert_eq!(after("Ann (2)", &["Ann (2)"]), "Ann (3)");
        assert_eq!(after("Rene\u{301}\u{200b}", &["Ren\u{e9}"]), "Rene\u{301}\u{200b} (2)");
        let long = "é".repeat(MAX_TEXT_BYTES / 2);
        assert_eq!(after(&long, &[&long]), format!("{} (2)", "é".repeat(MAX_TEXT_BYTES / 2 - 2)));
    }
}
