//! One request, pieced together from its keeper's ledger, its host's, and any that record a cancel.

use gpushare_crdt::{
    HostId, RequestKey,
    planted::Fault,
    records::{Actor, Cancel, Claim, Ending, Grant, Request, Stage},
};

use super::View;

/// At least one of `request` and `grant` is there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub key: RequestKey,
    /// Missing if its keeper was removed, or this host's copy of the keeper's ledger is behind.
    pub request: Option<&'a Request>,
    pub grant: Option<(HostId, &'a Grant)>,
    /// The grant's copy if there is one, since notes on an active reservation go there.
    pub claim: &'a Claim,
}

impl<'a> Entry<'a> {
    pub fn ending(&self) -> Option<&'a Ending> {
        match self.request.map(|request| &request.stage) {
            Some(Stage::Ended { ending, .. }) => Some(ending),
            _ => self.grant?.1.ending.as_ref(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.ending().is_none()
    }

    /// The host that can change it now.
    pub fn authority(&self) -> HostId {
        self.grant.map_or(self.key.keeper, |(host, _)| host)
    }

    /// The host whose offer the keeper took, while there is no sign of a grant.
    pub fn in_doubt_with(&self) -> Option<HostId> {
        Some(self.request?.binding().filter(|_| self.grant.is_none())?.host)
    }

    pub fn is_running_command(&self) -> bool {
        self.claim.tether.is_some() && self.grant.is_some_and(|(_, grant)| grant.is_live())
    }
}

impl View {
    pub fn entry(&self, key: RequestKey) -> Option<Entry<'_>> {
        let request = self.request(key);
        // A host speaks for its own GPUs, but not for a request that is another's or could not go there.
        let counts = |(host, grant): &(HostId, &Grant)| {
            request.is_none_or(|request| {
                request.claim.user == grant.claim.user
                    && match &request.stage {
                        Stage::Waiting => request.needs.allows_host(*host),
                        Stage::Bound(binding) => (binding.host, binding.offer) == (*host, grant.offer),
                        Stage::Ended { .. } => false,
                    }
            })
        };
        let grant = self.grants_for(key).find(counts);
        let claim = grant.map(|(_, grant)| &grant.claim).or(request.map(|request| &request.claim))?;
        Some(Entry { key, request, grant, claim })
    }

    /// Every grant that names the request, whether or not it counts.
    pub fn grants_for(&self, key: RequestKey) -> impl Iterator<Item = (HostId, &Grant)> {
        let mentioned = self.mentions.get(&key).into_iter().flat_map(|mentions| &mentions.grants);
        mentioned.filter_map(|&(host, offer)| Some((host, self.grant(host, offer)?)))
    }

    /// Whether this person, on the word of `via`, may change the request.
    pub fn may_change(&self, entry: &Entry, actor: &Actor, via: HostId) -> bool {
        actor.user == entry.claim.user
            || (actor.host_admin && via == entry.authority())
            || self.is_lab_admin(actor, via)
            || (Fault::LetAnyoneCancelAWait.is_planted() && entry.grant.is_none())
    }

    /// A cancel of this request by someone who had the right.
    pub fn cancel_of(&self, entry: &Entry) -> Option<&Cancel> {
        self.mentions.get(&entry.key)?.cancels.iter().find_map(|&author| {
            let cancel = self.host(author)?.cancels.get(&entry.key)?;
            // Root on the keeper could cancel it while it waited, and a grant must not outrun that.
            let is_keepers_admin = cancel.by.host_admin && author == entry.key.keeper;
            let applies = !(cancel.release && entry.is_running_command());
            (applies && (is_keepers_admin || self.may_change(entry, &cancel.by, author))).then_some(cancel)
        })
    }
}
