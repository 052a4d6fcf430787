//! How two hosts agree on one stream before either sends a frame on it.
//!
//! The host with the lower key chooses. The other opens every stream with a [`Term`], which it changes
//! whenever its link stalls or is lost, or it restarts. So a second stream in the same term is a duplicate,
//! from dials that crossed, and one in a new term shows that the chooser's link is stale.

use std::io;

use futures::{AsyncReadExt, AsyncWriteExt};
use libp2p::Stream;
use tokio::time::timeout;

use super::limits;

pub type Term = u64;

const DUPLICATE: u8 = 0;
const CHOSEN: u8 = 1;

pub enum Greeted {
    /// We choose, and the peer waits for [`choose`] or [`decline`].
    Proposed(Stream, Term),
    /// The peer chose this stream.
    Chosen(Stream, Term),
    /// The peer has chosen another.
    Duplicate,
}

pub async fn hear_proposal(mut stream: Stream) -> io::Result<Greeted> {
    let mut term = [0; size_of::<Term>()];
    timeout(limits::SILENCE, stream.read_exact(&mut term)).await??;
    Ok(Greeted::Proposed(stream, Term::from_be_bytes(term)))
}

pub async fn propose(mut stream: Stream, term: Term) -> io::Result<Greeted> {
    say(&mut stream, &term.to_be_bytes()).await?;
    let mut verdict = [0];
    timeout(limits::SILENCE, stream.read_exact(&mut verdict)).await??;
    Ok(if verdict == [CHOSEN] { Greeted::Chosen(stream, term) } else { Greeted::Duplicate })
}

pub async fn choose(stream: &mut Stream) -> io::Result<()> {
    say(stream, &[CHOSEN]).await
}

/// Returns when the peer has hung up, since closing first could lose the verdict.
pub async fn decline(mut stream: Stream) -> io::Result<Greeted> {
    say(&mut stream, &[DUPLICATE]).await?;
    let _closed_either_way = timeout(limits::SILENCE, stream.read(&mut [0])).await;
    Ok(Greeted::Duplicate)
}

async fn say(stream: &mut Stream, bytes: &[u8]) -> io::Result<()> {
    timeout(limits::SILENCE, stream.write_all(bytes)).await??;
    timeout(limits::SILENCE, stream.flush()).await?
}
