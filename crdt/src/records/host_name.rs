//! Hosts' names, and which host a typed one means.

use crate::limits;

/// What [`is_host_name`] accepts, for whoever gave something else.
pub const HOST_NAME_RULE: &str =
    "at most 253 letters, digits, `-`, `_` and `.`, with a letter or digit first";

/// Such a name is safe in host lists, shells and URLs.
pub fn is_host_name(name: &str) -> bool {
    name.len() <= limits::HOST_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Without its domain.
pub fn short_name(name: &str) -> &str {
    name.split_once('.').map_or(name, |(short, _domain)| short)
}

/// `gpu02` is the same host as `GPU02` and `gpu02.example.edu`; `gpu02.a.edu` is not `gpu02.b.edu`.
pub fn is_same_host(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
        || one.eq_ignore_ascii_case(short_name(other))
        || other.eq_ignore_ascii_case(short_name(one))
}

/// The host with this name, or else all those of whose names it is the short or the full form.
pub fn hosts_called<'a, T>(name: &str, hosts: impl IntoIterator<Item = (&'a str, T)>) -> Vec<T> {
    let mut fitting: Vec<_> = hosts.into_iter().filter(|(known, _)| is_same_host(known, name)).collect();
    let exact = fitting.iter().position(|(known, _)| *known == name);
    match exact.or_else(|| fitting.iter().position(|(known, _)| known.eq_ignore_ascii_case(name))) {
        Some(at) => vec![fitting.swap_remove(at).1],
        None => fitting.into_iter().map(|(_, host)| host).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::hosts_called;

    #[test]
    fn a_whole_name_goes_before_its_other_forms() {
        let lab = ["a", "a.x.edu", "b.x.edu", "b.y.edu", "c", "C"];
        let called = |name| hosts_called(name, lab.map(|host| (host, host)));
        assert_eq!([called("A"), called("a.X.edu"), called("a.y.edu")], [["a"], ["a.x.edu"], ["a"]]);
        assert_eq!(called("b"), ["b.x.edu", "b.y.edu"]);
        assert_eq!(called("C"), ["C"]);
        assert!(["b.z.edu", "b.x", "", "."].into_iter().all(|name| called(name).is_empty()));
    }
}
