//! User names, through the system's name service so that LDAP and sssd accounts have them too.

use nix::unistd::{Uid, User};

/// The account's name, or its number if it has none. It can block for as long as the name service does.
pub fn user_name(uid: u32) -> String {
    User::from_uid(Uid::from_raw(uid)).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}
