//! How a list of units travels in an order, so that an army costs little more than a squad.
//!
//! A seat's units have ids that lie close together. Each block names one id, and which of the 64
//! after it follow. Any list comes back as it was, but only an ascending one shrinks.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::units::UnitId;

#[derive(Serialize, Deserialize)]
struct Block {
    /// From the first id of the block before.
    step: u32,
    followers: u64,
}

pub fn serialize<S: Serializer>(units: &[UnitId], serializer: S) -> Result<S::Ok, S::Error> {
    let (mut blocks, mut first, mut last) = (Vec::<Block>::new(), 0, 0);
    for &UnitId(id) in units {
        match blocks.last_mut() {
            Some(block) if id > last && id - first <= u64::BITS => {
                block.followers |= 1 << (id - first - 1)
            }
            _ => {
                blocks.push(Block { step: id.wrapping_sub(first), followers: 0 });
                first = id;
            }
        }
        last = id;
    }
    blocks.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<UnitId>, D::Error> {
    let (mut units, mut first) = (Vec::new(), 0_u32);
    for Block { step, followers } in Vec::deserialize(deserializer)? {
        first = first.wrapping_add(step);
        let offsets = (0..=u64::BITS).filter(|&at| at == 0 || followers >> (at - 1) & 1 == 1);
        units.extend(offsets.map(|offset| UnitId(first.wrapping_add(offset))));
    }
    Ok(units)
}

#[cfg(test)]
mod tests {
    use crate::Order;
    use quickmarch::Payload;
    use quickmarch::math::Rng;

    fn stop(ids: impl IntoIterator<Item = u32>) -> Order {
        Order::Stop { units: ids.into_iter().map(Into::into).collect() }
    }

    #[test]
    fn any_list_comes_back_as_it_was() {
        let mut rng = Rng::new(1);
        for length in 0..300 {
            let mut id = [0, u32::MAX - 200][length % 2];
            let order = stop((0..length).map(|_| {
                id = id.wrapping_add_signed(rng.range(-2..1 + length as i32 / 4));
                id
            }));
            assert_eq!(Payload::new(&order).unwrap().decode(), Ok(order));
        }
    }

    #[test]
    fn an_army_of_five_hundred_takes_under_a_hundred_bytes() {
        // A payload holds 4096 bytes.
        assert!(Payload::new(&vec![stop(3000..3500); 41]).is_ok());
    }
}
