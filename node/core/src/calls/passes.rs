//! Passes, which let a machine with no daemon, a script or a browser act as one user.

use gpushare_api::{Answer, Failure, FailureKind, PassInfo, words::quote};
use gpushare_crdt::{
    HostId, PublicKey, SecretKey, limits as record_limits,
    records::{Actor, IssuedPass, Purpose, Record, Revocation},
    token::{Bearer, Pass, Token},
};
use rand::RngExt;

use super::{Caller, check_length, invalid};
use crate::{limits, node::Node};

/// Members named in a pass. The laptop learns the rest from them.
const PASS_CONTACTS: usize = 5;

impl Node {
    /// Each with the host that issued it.
    pub(crate) fn passes_in_force(&self) -> impl Iterator<Item = (HostId, &IssuedPass)> {
        let all =
            self.view.hosts().flat_map(|(host, ledger)| ledger.passes.values().map(move |pass| (host, pass)));
        all.filter(|&(host, pass)| self.is_in_force(host, pass))
    }

    pub(super) fn pass_in_force(&self, key: PublicKey) -> Option<(HostId, &IssuedPass)> {
        let mut found = self.view.hosts().filter_map(|(host, ledger)| Some((host, ledger.passes.get(&key)?)));
        found.find(|&(host, pass)| self.is_in_force(host, pass))
    }

    fn is_in_force(&self, issuer: HostId, pass: &IssuedPass) -> bool {
        self.local_time(issuer, pass.expires) > self.now.wall
            && !self.is_revoked(issuer, pass)
            && !self.view.disabled().contains_key(&pass.user)
            && self.view.roster().speaks_for(issuer, &pass.user)
    }

    pub(crate) fn is_revoked(&self, issuer: HostId, pass: &IssuedPass) -> bool {
        self.view.hosts().any(|(host, ledger)| {
            ledger
                .revocations
                .get(&pass.key)
                .is_some_and(|revocation| self.may_revoke(issuer, pass, &revocation.by, host))
        })
    }

    pub(super) fn may_revoke(&self, issuer: HostId, pass: &IssuedPass, actor: &Actor, via: HostId) -> bool {
        actor.user == pass.user || (actor.host_admin && via == issuer) || self.view.is_lab_admin(actor, via)
    }

    pub(super) fn log_in(
        &mut self,
        caller: &Caller,
        purpose: Purpose,
        name: Option<String>,
        valid_seconds: u64,
        runs_jobs: bool,
    ) -> Result<Answer, Failure> {
        // Otherwise a stolen pass could renew itself for ever.
        if !caller.is_local {
            let cause = "a pass is issued only to someone who is logged in to the host";
            return Err(
                FailureKind::Forbidden.because(cause, "ssh to any host in the lab and run the command there")
            );
        }
        check_length("the name", name.as_deref().unwrap_or_default(), record_limits::LABEL_BYTES)?;
        if purpose == Purpose::Link {
            return self.issue_link(&caller.actor.user, name.as_deref());
        }
        let draft =
            IssuedPass { runs_jobs, name, ..self.draft_pass(&caller.actor.user, purpose, valid_seconds)? };
        let (pass, info) = self.issue(draft)?;
        Ok(Answer::Pass { pass, info })
    }

    /// All but its key.
    pub(super) fn draft_pass(
        &self,
        user: &str,
        purpose: Purpose,
        valid_seconds: u64,
    ) -> Result<IssuedPass, Failure> {
        Ok(IssuedPass {
            key: PublicKey([0; 32]),
            user: user.into(),
            issued: self.now.wall,
            runs_jobs: false,
            expires: self.expiry(valid_seconds)?,
            purpose,
            name: None,
            redeemed_by: None,
        })
    }

    /// Returns its secret as a line.
    pub(super) fn issue(&mut self, draft: IssuedPass) -> Result<(String, PassInfo), Failure> {
        self.make_room_for(&draft)?;
        let secret = SecretKey::from_seed(self.rng.random());
        let issued = IssuedPass { key: secret.public(), ..draft };
        let info = self.pass_info(self.me, &issued);
        let line = match issued.purpose {
            Purpose::Laptop | Purpose::Standby => {
                // A laptop sends its jobs to whichever of these answers first.
                let mut contacts = self.best_contacts(usize::MAX);
                let runs_jobs = |host| self.view.runs(host).serves(&issued.user);
                if issued.runs_jobs && runs_jobs(self.me) {
                    contacts.retain(|contact| runs_jobs(contact.host));
                }
                contacts.truncate(PASS_CONTACTS);
                Pass { secret, user: issued.user.clone(), expires: issued.expires, contacts }.to_line()
            }
            Purpose::Token | Purpose::Link | Purpose::Session => Bearer(secret).to_line(),
        };
        self.write(Record::Pass(issued));
        Ok((line, info))
    }

    fn make_room_for(&mut self, draft: &IssuedPass) -> Result<(), Failure> {
        let is_alike = |pass: &&IssuedPass| pass.user == draft.user && pass.purpose == draft.purpose;
        let alike: Vec<&IssuedPass> = self.passes_in_force().map(|(_, pass)| pass).filter(is_alike).collect();
        let oldest =
            alike.iter().min_by_key(|pass| pass.issued).filter(|_| alike.len() >= limits::PASSES_PER_USER);
        let Some(&oldest) = oldest else { return Ok(()) };
        let (kind, command) = match draft.purpose {
            Purpose::Laptop => ("passes", "login"),
            Purpose::Token => ("tokens", "token"),
            Purpose::Standby | Purpose::Link | Purpose::Session => {
                self.write(revocation_by_owner(oldest));
                return Ok(());
            }
        };
        let cause = format!("you already have {} {kind}, which is the limit", limits::PASSES_PER_USER);
        Err(FailureKind::Limit.because(cause, format!("revoke one with `gpushare {command} --revoke`")))
    }

    fn pass_info(&self, issuer: HostId, pass: &IssuedPass) -> PassInfo {
        let issued_by = self.view.roster().name(issuer);
        PassInfo {
            id: pass.key.short(),
            user: pass.user.clone(),
            issued_by,
            issued: pass.issued,
            expires: pass.expires,
            purpose: pass.purpose,
            name: pass.name.clone(),
            runs_jobs: pass.runs_jobs,
        }
    }

    pub(super) fn list_passes(&self, caller: &Caller) -> Vec<PassInfo> {
        let own = self
            .passes_in_force()
            .filter(|&(issuer, pass)| self.may_revoke(issuer, pass, &caller.actor, caller.via));
        let mut passes: Vec<PassInfo> = own.map(|(issuer, pass)| self.pass_info(issuer, pass)).collect();
        passes.sort_by_key(|pass| pass.issued);
        passes
    }

    pub(super) fn revoke_pass(&mut self, caller: &Caller, prefix: &str) -> Result<Answer, Failure> {
        let prefix = prefix.trim().to_ascii_lowercase();
        let is_meant = |&(issuer, pass): &(HostId, &IssuedPass)| {
            !prefix.is_empty()
                && pass.key.to_string().starts_with(&prefix)
                && self.may_revoke(issuer, pass, &caller.actor, caller.via)
        };
        let list = "`gpushare login --list` and `gpushare token --list` show their IDs";
        let revocation = match self.passes_in_force().filter(is_meant).collect::<Vec<_>>()[..] {
            // In its owner's name, or it would hold only for as long as the revoker stays an admin.
            [(_, pass)] => revocation_by_owner(pass),
            [] => {
                return Err(FailureKind::NotFound
                    .because(format!("you have no pass {} in force", quote(&prefix)), list));
            }
            _ => {
                return invalid(format!("several passes start with {}", quote(&prefix)), list);
            }
        };
        self.write(revocation);
        Ok(Answer::Done)
    }
}

pub(super) fn revocation_by_owner(pass: &IssuedPass) -> Record {
    let by = Actor { user: pass.user.clone(), host_admin: false };
    Record::Revocation(Revocation { pass: pass.key, expires: pass.expires, by })
}
