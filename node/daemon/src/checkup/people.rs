//! Users' accounts, and their folders as their jobs would find them.

use std::{
    io::{self, ErrorKind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use gpushare_api::checkup::Folder;
use gpushare_core::checkup::{Sight, Visit};
use gpushare_runner::{account::Account, folder};
use nix::unistd::{User, geteuid};

use super::lookouts::{Lookout, Lookouts};

/// `None` if the name service fails.
pub fn uids(users: &[String]) -> Option<Vec<Option<u32>>> {
    let uid = |name: &String| {
        Some(User::from_name(name).ok()?.filter(|user| user.name == *name).map(|user| user.uid.as_raw()))
    };
    users.iter().map(uid).collect()
}

/// A look at each folder, and whether it has got past the name service.
pub struct Visits(Vec<(Lookout<Sight>, Arc<AtomicBool>)>);

impl Visits {
    pub fn start(visit: &Visit, lookouts: &mut Lookouts) -> Self {
        let purpose = format!("folders of {}", visit.user);
        let start = |folder: &Folder| {
            let in_name_service = Arc::new(AtomicBool::new(false));
            let (visit, folder, flag) = (visit.clone(), folder.clone(), in_name_service.clone());
            (lookouts.send(&purpose, move || look_as_user(&visit, &folder, &flag)), in_name_service)
        };
        Self(visit.folders.iter().map(start).collect())
    }

    pub fn by(self, deadline: Instant) -> Vec<Sight> {
        let sight = |(lookout, in_name_service): (Lookout<Sight>, Arc<AtomicBool>)| match lookout.by(deadline)
        {
            Some(sight) => sight,
            None if in_name_service.load(Ordering::Relaxed) => Sight::NoAccount,
            None => Sight::Hung,
        };
        self.0.into_iter().map(sight).collect()
    }
}

fn look_as_user(visit: &Visit, folder: &Folder, in_name_service: &AtomicBool) -> Sight {
    let look = || is_same(folder, visit.is_typed_here);
    // A daemon without root is only asked about its own account.
    let seen = if geteuid().is_root() {
        in_name_service.store(true, Ordering::Relaxed);
        let account = Account::named(&visit.user);
        in_name_service.store(false, Ordering::Relaxed);
        match account {
            Ok(Some(account)) if account.is_system() && !visit.may_be_system_account => {
                return Sight::SystemAccount;
            }
            Ok(Some(account)) => account.access(look),
            Ok(None) | Err(_) => return Sight::NoAccount,
        }
    } else {
        look()
    };
    match seen.map_err(|error| error.kind()) {
        Ok(true) => Sight::Same,
        Ok(false) => Sight::Another,
        Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => Sight::Missing,
        Err(ErrorKind::PermissionDenied) => Sight::Denied,
        Err(_) => Sight::Broken,
    }
}

fn is_same(Folder { path, mark }: &Folder, is_typed_here: bool) -> io::Result<bool> {
    // Resolved by name, so that `/proc/self` is no way past a closed folder. The dot takes the right to enter.
    let here = folder::mark(&path.path().canonicalize()?.join("."))?;
    Ok(mark.as_ref().is_some_and(|there| folder::is_same(there, &here, is_typed_here)))
}
