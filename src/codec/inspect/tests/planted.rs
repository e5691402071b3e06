//! Random nested values, with and without a planted change.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_bytes::ByteBuf;

use super::diff;
use crate::codec;
use crate::math::{Fixed, Rng};

#[derive(Clone, Serialize)]
pub(super) enum Node {
    Empty,
    Flag(bool),
    Small(u8),
    Wide(i128),
    Float(f64),
    Point(Fixed),
    Text(String),
    Blob(ByteBuf),
    Maybe(Option<Box<Node>>),
    List(Vec<Node>),
    Array(Box<[Node; 2]>),
    Pair(Box<Node>, Wrapper),
    Record { left: Box<Node>, right: Box<Node> },
    Sorted(BTreeMap<String, Node>),
    Unsorted(#[serde(serialize_with = "as_map")] Vec<(u8, Node)>),
}

#[derive(Clone, Serialize)]
pub(super) struct Wrapper(Box<Node>);

fn as_map<S: Serializer>(entries: &[(u8, Node)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
}

/// Leaves have few values, so that two random nodes are often equal or nearly so.
pub(super) fn random(rng: &mut Rng, depth: u32) -> Node {
    let (kind, few) = (if depth == 0 { rng.below(8) } else { 5 + rng.below(10) }, rng.below(4));
    let mut child = || random(rng, depth - 1);
    match kind {
        0 => Node::Empty,
        1 => Node::Flag(few < 2),
        2 => Node::Small(few as u8 * 85),
        3 => Node::Wide([i128::MIN, -1, 0, i128::MAX][few as usize]),
        4 => Node::Float([0.0, -0.0, f64::NAN, -f64::NAN][few as usize]),
        5 => Node::Point(Fixed::from_num(few) / 3),
        6 => Node::Text("é\n".repeat(few as usize * 9)),
        7 => Node::Blob(vec![7; few as usize + 1].into()),
        8 => Node::Maybe((few > 0).then(|| child().into())),
        9 => Node::List((0..few).map(|_| child()).collect()),
        10 => Node::Array([child(), child()].into()),
        11 => Node::Pair(child().into(), Wrapper(child().into())),
        12 => Node::Record { left: child().into(), right: child().into() },
        13 => Node::Sorted((0..few).map(|key| (format!("k{key}"), child())).collect()),
        _ => {
            Node::Unsorted((0..few).map(|_| (rng.below(3) as u8, random(rng, depth - 1))).collect())
        }
    }
}

/// Changes one thing, and returns the path to it.
fn plant(node: &mut Node, rng: &mut Rng) -> String {
    fn set<T>(place: &mut T, change: impl FnOnce(&T) -> T, path: &str) -> String {
        *place = change(place);
        path.into()
    }
    let pick = rng.below(12) as usize;
    let (step, child): (String, &mut Node) = match node {
        Node::Empty => return set(node, |_| Node::Flag(true), ""),
        Node::Flag(flag) => return set(flag, |flag| !flag, ".Flag"),
        Node::Small(small) => return set(small, |small| small ^ 128, ".Small"),
        Node::Wide(wide) => return set(wide, |wide| wide ^ 1 << (pick * 11), ".Wide"),
        Node::Float(x) => return set(x, |x| f64::from_bits(x.to_bits() ^ 1), ".Float"),
        Node::Point(x) => return set(x, |x| x + Fixed::DELTA, ".Point"),
        Node::Text(text) => return set(text, |text| format!("{text}!"), ".Text"),
        Node::Blob(blob) => {
            let at = pick % blob.len();
            return set(&mut blob[at], |byte| !byte, &format!(".Blob[{at}]"));
        }
        Node::Maybe(Some(child)) => (".Maybe".into(), child),
        Node::Maybe(none) => return set(none, |_| Some(Node::Empty.into()), ".Maybe"),
        Node::Array(items) => (format!(".Array[{}]", pick % 2), &mut items[pick % 2]),
        Node::Pair(child, _) if pick < 6 => (".Pair.0".into(), child),
        Node::Pair(_, Wrapper(child)) => (".Pair.1".into(), child),
        Node::Record { left, .. } if pick < 6 => (".Record.left".into(), left),
        Node::Record { right, .. } => (".Record.right".into(), right),
        Node::List(items) => match pick.checked_rem(items.len()) {
            Some(at) => (format!(".List[{at}]"), &mut items[at]),
            None => return set(node, |_| Node::Empty, ""),
        },
        Node::Sorted(entries) => {
            let key = format!("k{}", pick % 4);
            let step = format!(".Sorted[{key:?}]");
            if !entries.contains_key(&key) || pick < 2 {
                if entries.remove(&key).is_none() {
                    entries.insert(key, Node::Empty);
                }
                return step;
            }
            (step, entries.get_mut(&key).unwrap())
        }
        Node::Unsorted(entries) => match pick.checked_rem(entries.len()) {
            Some(at) => (format!(".Unsorted[{}]", entries[at].0), &mut entries[at].1),
            None => return set(entries, |_| vec![(9, Node::Empty)], ".Unsorted[9]"),
        },
    };
    step + &plant(child, rng)
}

#[test]
fn one_planted_change_is_found_at_its_exact_path() {
    for seed in 0..5000 {
        let mut rng = Rng::new(seed);
        let here = random(&mut rng, 5);
        let mut there = here.clone();
        assert_eq!(diff(&here, &there), [], "seed {seed}");
        let path = plant(&mut there, &mut rng);
        let found = diff(&here, &there);
        let [only] = &found[..] else { panic!("seed {seed}: {found:?}") };
        assert_eq!(only.path, path.trim_start_matches('.'), "seed {seed}");
        assert_ne!(only.here, only.there, "seed {seed}");
    }
}

#[test]
fn there_are_differences_exactly_when_the_hashed_bytes_differ() {
    let mut rng = Rng::new(1);
    let mut equal = 0;
    for round in 0..50_000 {
        let nodes = [(); 2].map(|()| random(&mut rng, round % 3));
        let [here, there] = nodes.each_ref().map(|node| {
            let mut bytes = Vec::new();
            codec::state::encode(node, &mut bytes).unwrap();
            bytes
        });
        assert_eq!(diff(&nodes[0], &nodes[1]).is_empty(), here == there, "round {round}");
        equal += u32::from(here == there);
    }
    assert!(equal > 500, "only {equal} pairs were equal");
}

#[test]
fn a_map_in_another_order_always_differs_even_with_repeated_keys() {
    let mut rng = Rng::new(2);
    for _ in 0..2000 {
        let mut entries: Vec<_> = (0..4).map(|n| (rng.below(3) as u8, Node::Small(n))).collect();
        let here = Node::Unsorted(entries.clone());
        entries.swap(rng.below(3) as usize, 3);
        assert_ne!(diff(&here, &Node::Unsorted(entries)), []);
    }
}
