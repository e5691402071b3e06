//! Tests of dumps and their differences, and the rigs that they share.

mod damage;
mod planted;
mod wording;

use serde::Serialize;

use super::{Difference, Dump, differences};
use crate::codec;

/// The dump as another peer would receive it.
fn sent(value: &impl Serialize) -> Dump {
    codec::decode(&codec::encode(&Dump::of(value).unwrap()).unwrap()).unwrap()
}

fn diff(here: &impl Serialize, there: &impl Serialize) -> Vec<Difference> {
    differences(&Dump::of(here).unwrap(), &sent(there), usize::MAX).unwrap().0
}
