//! Decides who in a room may list it.
//!
//! The server cannot tell a host from anybody else who knows the code, so it goes by who came first.
//! The founder is the first host to claim the room while nobody has been there longer. Only its
//! listing counts while it is there, also on a new connection. After it, the next claim counts,
//! but only in a room that the founder has listed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use matchbox_protocol::PeerId;

use crate::io::listing_wire::ListedRoom;
use crate::text::Text;

/// Hosts send a keep-alive every 10 s. A dead connection itself lasts until the idle timeout.
const CLAIM_LIFETIME: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Claims {
    /// In the order of their arrival.
    members: Vec<PeerId>,
    /// One for each member that has made any, in the order of their first.
    claims: Vec<MemberClaim>,
    founder_token: Option<Text>,
    /// When the founder first listed the room.
    public_since: Option<Instant>,
}

struct MemberClaim {
    member: PeerId,
    token: Text,
    room: Option<Arc<ListedRoom>>,
    renewed_at: Instant,
}

impl Claims {
    pub fn on_entered(&mut self, member: PeerId) {
        self.members.push(member);
    }

    pub fn on_left(&mut self, now: Instant, member: PeerId) {
        self.members.retain(|&other| other != member);
        self.claims.retain(|claim| claim.member != member);
        self.update_founder(now);
    }

    pub fn on_claim(
        &mut self,
        now: Instant,
        member: PeerId,
        token: Text,
        room: Option<Arc<ListedRoom>>,
    ) {
        let claim = MemberClaim { member, token, room, renewed_at: now };
        match self.claims.iter_mut().find(|known| known.member == member) {
            Some(known) => *known = claim,
            None => self.claims.push(claim),
        }
        self.update_founder(now);
    }

    pub fn on_keep_alive(&mut self, now: Instant, member: PeerId) {
        if let Some(claim) = self.claims.iter_mut().find(|claim| claim.member == member) {
            claim.renewed_at = now;
        }
    }

    fn update_founder(&mut self, now: Instant) {
        if self.founder_token.is_none() {
            let claim = self.claims.iter().find(|it| Some(&it.member) == self.members.first());
            self.founder_token = claim.map(|claim| claim.token.clone());
        }
        let lists = |claim: &MemberClaim| {
            Some(&claim.token) == self.founder_token.as_ref() && claim.room.is_some()
        };
        if self.claims.iter().any(lists) {
            self.public_since.get_or_insert(now);
        }
    }

    /// The listing that counts, and since when the room has been public.
    pub fn listing(&self, now: Instant) -> Option<(Instant, &Arc<ListedRoom>)> {
        let since = self.public_since?;
        let live = || self.claims.iter().filter(move |it| now < it.renewed_at + CLAIM_LIFETIME);
        // An earlier claim with the same token is from a connection that its host has given up.
        let latest = |token: &Text| live().rfind(|claim| claim.token == *token);
        let claim =
            latest(self.founder_token.as_ref()?).or_else(|| latest(&live().next()?.token))?;
        Some((since, claim.room.as_ref()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::listing_wire::tests::room;

    struct Room {
        claims: Claims,
        now: Instant,
    }

    fn id(member: u128) -> PeerId {
        PeerId(uuid::Uuid::from_u128(member))
    }

    impl Room {
        fn with_members(count: u128) -> Self {
            let mut claims = Claims::default();
            (0..count).for_each(|member| claims.on_entered(id(member)));
            Self { claims, now: Instant::now() }
        }

        /// A listing has its member's number for a code.
        fn claim(&mut self, member: u128, token: &str, is_public: bool) {
            let listed = is_public.then(|| Arc::new(room(&member.to_string())));
            self.claims.on_claim(self.now, id(member), token.into(), listed);
        }

        fn leave(&mut self, member: u128) {
            self.claims.on_left(self.now, id(member));
        }

        fn lister(&self) -> Option<u128> {
            self.claims.listing(self.now).map(|(_, room)| room.code.to_string().parse().unwrap())
        }
    }

    #[test]
    fn a_private_room_stays_private_when_its_host_reconnects_or_changes() {
        let mut room = Room::with_members(3);
        room.claim(1, "stranger", true);
        assert_eq!(room.lister(), None);
        room.claim(0, "host", false);
        assert_eq!(room.lister(), None);
        room.leave(0);
        room.claim(1, "stranger", true);
        assert_eq!(room.lister(), None);
    }

    #[test]
    fn a_host_that_reconnects_takes_its_listing_along() {
        let mut room = Room::with_members(4);
        room.claim(0, "host", true);
        room.claim(1, "stranger", true);
        room.claim(2, "host", true);
        assert_eq!(room.lister(), Some(2));
        [0, 2].into_iter().for_each(|member| room.leave(member));
        room.claim(3, "host", true);
        assert_eq!(room.lister(), Some(3));
    }

    #[test]
    fn a_silent_host_gives_way_to_the_next_who_then_keeps_the_listing() {
        let mut room = Room::with_members(3);
        room.claim(0, "host", true);
        room.now += CLAIM_LIFETIME;
        assert_eq!(room.lister(), None);
        room.claim(2, "next host", true);
        room.claim(1, "stranger", false);
        assert_eq!(room.lister(), Some(2));
        room.now += CLAIM_LIFETIME;
        room.claims.on_keep_alive(room.now, id(2));
        assert_eq!(room.lister(), Some(2));
    }

    #[test]
    fn a_joiner_that_came_before_the_host_holds_up_the_listing_only_until_it_leaves() {
        let mut room = Room::with_members(2);
        room.claim(1, "host", true);
        assert_eq!(room.lister(), None);
        room.leave(0);
        assert_eq!(room.lister(), Some(1));
    }
}
