//! Names of fields that are known only at run time.

use serde::{Serialize, Serializer};

use super::token::MAX_NAME_BYTES;

/// Tells `capture` that the string inside is the name of a field.
pub(super) const MARKER: &str = "quickmarch::Field";

/// A key of a map that a [`Difference`](crate::Difference) shows as a field: `units[12].hp`, and not
/// `["units"][12]["hp"]`. It is for a state that comes from a script or from JSON, and encodes as the string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field<'a>(pub &'a str);

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_identifier = self.0.len() <= MAX_NAME_BYTES
            && self.0.starts_with(|first: char| !first.is_ascii_digit())
            && self.0.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if is_identifier {
            serializer.serialize_newtype_struct(MARKER, self.0)
        } else {
            serializer.serialize_str(self.0)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::{Dump, differences};
    use super::*;

    #[test]
    fn only_an_identifier_shows_as_a_field() {
        let dump = |value: u8| {
            let unit = BTreeMap::from(["hp", "max hp"].map(|name| (Field(name), value)));
            Dump::of(&BTreeMap::from([(Field("units"), vec![unit])])).unwrap()
        };
        let (found, _) = differences(&dump(1), &dump(2), 8).unwrap();
        let paths: Vec<_> = found.iter().map(|it| it.path.as_str()).collect();
        assert_eq!(paths, ["units[0].hp", "units[0][\"max hp\"]"]);
    }
}
