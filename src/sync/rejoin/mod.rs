//! A player's way back into a running match, from start to end.
//!
//! | Step | This peer | It ends with |
//! |---|---|---|
//! | 1. [search](HostSearch) | calls all the players until the host answers | the lobby's welcome |
//! | 2. catch up | runs a snapshot and the host's ticks, and links to the other players | [`Message::CaughtUp`] |
//! | 3. be admitted | waits for a view that has it, and votes from then on | [`Output::Vote`] |
//! | 4. take over | finds its [`Handover`] among the host's ticks, and plays from the next | [`Output::Play`] |
//!
//! A latecomer, who drops in by the lobby's usual door, takes all but the first, and a spectator who has lost the
//! host takes only that. A player who is isolated, or plays on without a
//! quorum, searches too, since the others may have gone on without it. `answer` is the other end of step 1.

mod answer;
mod contacts;
mod search;
#[cfg(test)]
mod tests;
mod ticket;

use std::collections::VecDeque;
use std::time::Duration;

use contacts::Contacts;
use search::{HostSearch, SearchEnd};
use serde::{Deserialize, Serialize};
pub use ticket::{Ticket, TicketError};

use crate::codec::wire::Malformed;
use crate::codec::{self};
use crate::game::{DropReason, Speed};
use crate::ids::{PeerId, PeerSet, TickNumber};
use crate::lobby::{Application, JoinError, LobbyRole, MatchId};
use crate::lockstep::{Applicant, LastQuorum, Member, Rank, SchedulerState, View, ViewChange};
use crate::net::{Contact, Dialer, Links, MeshEvent, Remote, RoomCode, Topic};
use crate::planted::{self, Bug};
use crate::time::{Moment, earliest, millis};
use crate::verify::{Checkpoint, FinalResult};

/// The host says nothing if we are too far behind, so we ask again.
const ASK_INTERVAL: Duration = millis(400);

/// An introduction is given this long to arrive, and three times as long to lead to a link. Another one would
/// undo a handshake that is under way.
const LINK_TIME: Duration = millis(3000);

#[derive(Serialize, Deserialize)]
enum Message {
    /// To any player. The host's yes is the lobby's welcome.
    Request(Claim, Box<Application>),
    Redirect(Redirect),
    /// To the host: the sender cannot catch up with a match that is faster than this.
    Capacity(Speed),
    /// To the host: the sender has run this tick, and has a link to all other players.
    CaughtUp {
        tick: TickNumber,
        last_quorum: LastQuorum,
    },
    /// To the host: the sender has caught up, and its introduction to these players has led to no link.
    Unlinked(PeerSet),
    /// From each player, before anything else of the match: this view has admitted the receiver.
    Admitted(View),
}

/// A claim to have been in a match. The link's key says as whom.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Claim {
    to: MatchId,
    /// That of its side, if it is still in a view. It then wants to join only a side that outranks it.
    rank: Option<Rank>,
}

#[derive(Serialize, Deserialize)]
enum Redirect {
    /// The player's old self has to be dropped first, or a spectator's place has to come free. Ask here again.
    Later,
    /// Ask this member, or with none any other.
    Elsewhere(Option<Contact>),
    /// With how it ended, if that is known here.
    MatchOver(Option<FinalResult>),
    Barred(DropReason),
}

/// All that a returning player needs to play from the next tick on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handover {
    pub to: Member,
    pub scheduler: SchedulerState,
    /// The last check, and the running hash of the commands.
    pub monitor: (Checkpoint, u64),
}

pub(crate) enum Output {
    /// We have left the lobby and the match, and are on our way back.
    Left,
    /// Our side gives way to another, which has let us in.
    GaveWay,
    Vote(View),
    Play(Box<Handover>),
    /// The match that we were looking for has ended.
    EndedElsewhere(FinalResult),
    /// We have not found it, or it will not have us.
    NotFound(JoinError),
    CannotCatchUp,
    /// This player's ticket has been used, so its old self has to go from the view.
    Restarted(PeerId),
    /// Another player needs the match to be this slow to catch up.
    Capacity(PeerId, Speed),
    /// Another player, who has run this tick, is ready for a view that has it.
    Admit(Applicant, TickNumber),
}

/// How far the follower is with the host's snapshot and ticks.
#[derive(Clone, Copy)]
pub(crate) struct FeedProgress {
    pub snapshot_bytes: u64,
    pub capacity: Option<Speed>,
    /// The last tick that it has run, if that is close behind the last that it has.
    pub caught_up_to: Option<TickNumber>,
}

/// Steps 2 to 4.
struct CatchUp {
    gives_up_at: Moment,
    snapshot_bytes: u64,
    asks_at: Moment,
    tells_capacity_at: Moment,
    /// Since when we have caught up and lacked a link to these players.
    unlinked: Option<(Moment, PeerSet)>,
    introduced_at: Moment,
    admitted_as: Option<Member>,
}

#[derive(Default)]
pub(crate) struct Rejoin {
    timeout: Duration,
    search: Option<HostSearch>,
    catch_up: Option<CatchUp>,
    contacts: Contacts,
    /// That of our side, while we are in the view.
    rank: Option<Rank>,
    is_isolated: bool,
    last_quorum: LastQuorum,
    /// The players who have conceded for good.
    pub forfeited: PeerSet,
    /// For players who come looking when it is over.
    last_match: Option<(MatchId, FinalResult)>,
    output: VecDeque<Output>,
}

/// What the match tells it.
impl Rejoin {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, ..Self::default() }
    }

    /// Begins step 1 in a new process.
    pub fn start_with(&mut self, ticket: &Ticket, role: &LobbyRole, now: Moment) {
        // If we were the host, the room stays empty until the others have missed us.
        let first_answer_in = role.config.silence_timeout + role.config.connect_timeout;
        let (claim, players) =
            (Claim { to: ticket.match_id(), rank: None }, ticket.players().to_vec());
        self.search = Some(HostSearch::new(now, claim, players, first_answer_in, self.timeout));
        self.last_quorum = ticket.last_quorum();
    }

    /// Gives up our place in a running match, and begins step 1.
    pub fn start(&mut self, role: &mut LobbyRole, net: &mut impl Dialer) {
        self.leave(role, net);
        self.renew_search(role, net);
    }

    fn leave(&mut self, role: &mut LobbyRole, net: &mut impl Dialer) {
        self.update_contacts(role, net);
        (self.rank, self.is_isolated, self.catch_up) = (None, false, None);
        self.output.extend(role.leave(net).then_some(Output::Left));
    }

    pub fn on_new_match(&mut self) {
        (self.contacts, self.rank, self.is_isolated, self.last_quorum) = Default::default();
        (self.catch_up, self.forfeited) = Default::default();
    }

    /// The match has begun here. This is its view, if we are in that.
    pub fn on_started(&mut self, view: Option<&View>, role: &mut LobbyRole, net: &impl Dialer) {
        role.on_match_started(view);
        self.rank = view.map(View::rank);
        self.update_contacts(role, net);
        view.inspect(|view| self.last_quorum.on_view(view));
    }

    /// The match has a new view, with us in it.
    pub fn on_view(&mut self, change: &ViewChange, role: &mut LobbyRole, net: &mut impl Dialer) {
        if role.lobby().is_none() {
            return;
        } else if self.catch_up.is_some() && role.own_id() == Some(change.view.host()) {
            // All who could give us our handover have gone.
            return self.start(role, net);
        }
        self.on_started(Some(&change.view), role, net);
        role.on_view(change, net);
        self.renew_search(role, net);
    }

    /// Too few of the view answer, or enough do again.
    pub fn set_isolated(&mut self, is_isolated: bool, role: &LobbyRole, net: &mut impl Dialer) {
        if role.underway().is_some() {
            self.is_isolated = is_isolated;
            self.update_contacts(role, net);
            // With no quorum there can be no new host, and a player who restarts must still find somebody.
            let could_host = role
                .underway()
                .zip(role.own_id())
                .is_some_and(|(it, id)| it.possible_hosts().contains(id));
            role.greet_in_room(is_isolated && could_host, net);
            self.renew_search(role, net);
        }
    }

    pub fn on_match_over(
        &mut self,
        result: Option<FinalResult>,
        role: &mut LobbyRole,
        net: &mut impl Dialer,
    ) {
        self.stop_search(net);
        (self.rank, self.is_isolated, self.catch_up) = (None, false, None);
        if let Some(underway) = role.underway() {
            self.last_match = result.map(|result| (underway.start.id, result));
        }
        role.on_match_over(net);
    }

    pub fn ticket(
        &mut self,
        room: Option<&RoomCode>,
        role: &LobbyRole,
        net: &impl Dialer,
    ) -> Option<Ticket> {
        let underway = role.running().filter(|it| it.roster().player_with(net.key()).is_some())?;
        // Nobody could let the referee of a star back in.
        if underway.roster().hub().is_some_and(|hub| Some(hub) == role.own_id()) {
            return None;
        }
        self.contacts.update(underway, net);
        let players = self.contacts.of(underway.possible_hosts());
        Some(Ticket::new(net.key_pair(), underway.start.id, self.last_quorum, room, players))
    }

    fn update_contacts(&mut self, role: &LobbyRole, net: &impl Dialer) {
        let Some(underway) = role.underway() else { return };
        self.contacts.update(underway, net);
        let is_in_no_view = underway.has_started && underway.voters.is_empty();
        if let Some(lobby) = role.lobby().filter(|lobby| is_in_no_view && lobby.hub().is_none()) {
            self.contacts.note_latecomers(underway, lobby, net);
        }
        let is_latecomer = role.own_id().is_some_and(|id| underway.late_seat_of(id).is_some());
        if let Some(lobby) = role.lobby().filter(|_| is_latecomer) {
            self.contacts.note_unmet(lobby, net);
        }
    }
}

/// Step 1.
impl Rejoin {
    /// Looks for the players who are not with us, if we need them, in place of any search so far.
    fn renew_search(&mut self, role: &LobbyRole, net: &mut impl Dialer) {
        self.stop_search(net);
        let Some(underway) = role.underway() else { return };
        let (players, timeout) = match role.lobby() {
            None => (underway.possible_hosts() | self.contacts.latecomers, self.timeout),
            _ if planted::is(Bug::IsolatedPeerStaysAway) => return,
            _ if self.is_isolated => (underway.possible_hosts(), self.timeout),
            // Another side may turn up for as long as this one plays.
            _ if self.has_forked() => (underway.possible_hosts() - underway.voters, Duration::MAX),
            _ => return,
        };
        // Whoever only waits gives way to any side that plays, even to one that has come from its own.
        let rank =
            self.rank.map(|rank| Rank { fork: rank.fork.filter(|_| !self.is_isolated), ..rank });
        let claim = Claim { to: underway.start.id, rank };
        let search = HostSearch::new(net.now(), claim, self.contacts.of(players), timeout, timeout);
        let unmet = self.contacts.unmet.values().filter(|_| self.has_forked()).cloned();
        self.search = Some(search.with_spectators(unmet.collect()));
    }

    fn has_forked(&self) -> bool {
        self.rank.is_some_and(|rank| rank.fork.is_some())
    }

    fn stop_search(&mut self, net: &mut impl Dialer) {
        self.search.take().inspect(|search| search.stop(net));
    }

    /// Whether this is for [`on_event`](Self::on_event).
    pub fn wants(&self, event: &MeshEvent) -> bool {
        self.search.as_ref().is_some_and(|search| search.wants(event))
    }

    pub fn on_event(&mut self, event: MeshEvent, role: &mut LobbyRole, net: &mut impl Dialer) {
        let Some(search) = &mut self.search else { return };
        let (host, welcome) = match search.on_event(event, &role.config.profile, net) {
            Ok(Some(welcomed)) => welcomed,
            Ok(None) => return,
            Err(end) => return self.on_search_end(end, role, net),
        };
        let known = search.players().to_vec();
        self.search = None;
        self.output.extend(self.has_forked().then_some(Output::GaveWay));
        self.leave(role, net);
        role.on_welcome(host, welcome, net);
        let Some(underway) = role.running() else { return };
        self.contacts.recall(underway, &known);
    }

    /// Begins step 2, with the welcome of a running match's host. A latecomer's way in begins here.
    pub fn begin_catch_up(&mut self, role: &LobbyRole, now: Moment) {
        self.catch_up = role.running().map(|_| CatchUp {
            gives_up_at: now + self.timeout,
            snapshot_bytes: 0,
            asks_at: now,
            tells_capacity_at: now,
            unlinked: None,
            introduced_at: now,
            admitted_as: None,
        });
    }

    fn on_search_end(&mut self, end: SearchEnd, role: &LobbyRole, net: &mut impl Dialer) {
        self.stop_search(net);
        match end {
            SearchEnd::Over(result) => self.output.push_back(Output::EndedElsewhere(result)),
            // A side that plays on has lost nothing by not finding another.
            SearchEnd::Failed(error)
                if role.lobby().is_some()
                    && !self.is_isolated
                    && !matches!(error, JoinError::Barred { .. }) => {}
            SearchEnd::Failed(error) => self.output.push_back(Output::NotFound(error)),
        }
    }
}

/// Steps 2 to 4.
impl Rejoin {
    pub fn poll(&mut self, feed: Option<FeedProgress>, role: &LobbyRole, net: &mut impl Dialer) {
        if let Some(Err(end)) =
            self.search.as_mut().map(|search| search.poll(&role.config.profile, net))
        {
            self.on_search_end(end, role, net);
        }
        if self.contacts.linked != net.linked() {
            self.update_contacts(role, net);
        }
        let (Some(catch_up), Some(feed), Some(lobby)) = (&mut self.catch_up, feed, role.lobby())
        else {
            return;
        };
        let now = net.now();
        if std::mem::replace(&mut catch_up.snapshot_bytes, feed.snapshot_bytes)
            != feed.snapshot_bytes
        {
            catch_up.gives_up_at = now + self.timeout;
        }
        if now >= catch_up.gives_up_at {
            return self.output.push_back(Output::CannotCatchUp);
        }
        if let Some(capacity) = feed.capacity.filter(|_| now >= catch_up.tells_capacity_at) {
            catch_up.tells_capacity_at = now + ASK_INTERVAL;
            net.send(lobby.host(), Topic::Rejoin, &Message::Capacity(capacity));
        }
        let Some(tick) = feed.caught_up_to else { return };
        let neighbours = role.own_id().map_or(PeerSet::EMPTY, |own_id| lobby.neighbours_of(own_id));
        let missing = (lobby.players() & neighbours) - net.linked_where(|link| link.is_confirmed);
        let since = catch_up.unlinked.map_or(now, |(since, _)| since);
        catch_up.unlinked = (!missing.is_empty()).then_some((since, missing));
        let is_overdue = |&peer: &PeerId| {
            let patience = if net.contact(peer).is_some() { LINK_TIME * 3 } else { LINK_TIME };
            now >= catch_up.introduced_at.max(since) + patience
        };
        let overdue: PeerSet = missing.iter().filter(is_overdue).collect();
        if !overdue.is_empty() && catch_up.admitted_as.is_none() {
            (catch_up.introduced_at, catch_up.asks_at) = (now, now + LINK_TIME);
            net.send(lobby.host(), Topic::Rejoin, &Message::Unlinked(overdue));
        } else if missing.is_empty() && now >= catch_up.asks_at {
            catch_up.asks_at = now + ASK_INTERVAL;
            net.send(
                lobby.host(),
                Topic::Rejoin,
                &Message::CaughtUp { tick, last_quorum: self.last_quorum },
            );
        }
    }

    /// Since when step 2 has been waiting for links to these players.
    pub fn unlinked(&self) -> Option<(Moment, PeerSet)> {
        self.catch_up.as_ref()?.unlinked
    }

    pub fn on_message(
        &mut self,
        from: Remote,
        body: &[u8],
        role: &mut LobbyRole,
        net: &mut impl Dialer,
    ) -> Result<(), Malformed> {
        let voter = |peer| role.lobby()?.voters().find(|member| Some(member.peer) == peer);
        match (from, codec::decode_message(body)?) {
            (Remote::Stranger(from), Message::Request(claim, application)) => {
                self.answer(from, claim, *application, role, net)
            }
            (Remote::Member(from), Message::CaughtUp { tick, last_quorum }) => {
                self.output.extend(voter(Some(from)).map(|member| {
                    Output::Admit(
                        Applicant {
                            member,
                            last_quorum,
                            latecomer: role.arriving(from).map(Box::new),
                        },
                        tick,
                    )
                }))
            }
            (Remote::Member(from), Message::Capacity(speed)) => {
                self.output.extend(voter(Some(from)).map(|_| Output::Capacity(from, speed)))
            }
            (Remote::Member(from), Message::Unlinked(others)) => {
                // A new introduction ends any link that there is, which must not happen within the view.
                if voter(Some(from)).is_some()
                    && role.running().is_some_and(|it| !it.voters.contains(from))
                {
                    role.relink(from, others, net);
                }
            }
            (Remote::Member(from), Message::Admitted(view)) if view.is_sound() => {
                // An admission may have been under way for an earlier stay of ours.
                let own = voter(role.own_id())
                    .filter(|&own| view.contains(own) && voter(Some(from)).is_some());
                if let Some(catch_up) =
                    self.catch_up.as_mut().filter(|it| it.admitted_as.is_none() && own.is_some())
                {
                    catch_up.admitted_as = own;
                    self.output.push_back(Output::Vote(view));
                }
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }

    /// The follower has come to a handover in the host's ticks.
    pub fn on_handover(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let handover: Box<Handover> = codec::decode_message(bytes)?;
        if self.catch_up.take_if(|catch_up| catch_up.admitted_as == Some(handover.to)).is_some() {
            self.output.push_back(Output::Play(handover));
        }
        Ok(())
    }

    pub fn deadline(&self) -> Option<Moment> {
        earliest([
            self.search.as_ref().and_then(HostSearch::deadline),
            self.catch_up.as_ref().map(|it| it.gives_up_at),
        ])
    }

    pub fn poll_output(&mut self) -> Option<Output> {
        self.output.pop_front()
    }
}

/// Tells a returning player of the view that has admitted it. That goes on both lanes, as it must come before
/// all else on each.
pub(crate) fn announce_admission(to: PeerId, view: &View, net: &mut impl Links) {
    let message = Message::Admitted(view.clone());
    net.send(to, Topic::Rejoin, &message);
    net.send_bulk(to, Topic::Rejoin, &message);
}
