//! Frames that wait to be sent, bounded in bytes for each peer.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use gpushare_crdt::{Blob, HostId};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::limits;

/// Roughly what a queued frame costs beside its bytes.
const FRAME_OVERHEAD: usize = 64;

/// A frame, and its share of the queue's room.
pub type Queued = (Blob, OwnedSemaphorePermit);

/// A link's end of its queue.
pub struct Outbox {
    pub frames: mpsc::UnboundedReceiver<Queued>,
    /// Completes when the queue has overflowed.
    pub overflowed: oneshot::Receiver<()>,
}

struct Slot {
    frames: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
    overflowed: oneshot::Sender<()>,
}

#[derive(Clone, Default)]
pub struct Outboxes(Arc<Mutex<HashMap<HostId, Slot>>>);

impl Outboxes {
    pub fn open(&self, peer: HostId) -> Outbox {
        let (frames, overflowed) = (mpsc::unbounded_channel(), oneshot::channel());
        let room = Arc::new(Semaphore::new(limits::QUEUE_BYTES));
        self.slots().insert(peer, Slot { frames: frames.0, room, overflowed: overflowed.0 });
        Outbox { frames: frames.1, overflowed: overflowed.1 }
    }

    pub fn close(&self, peer: HostId) {
        self.slots().remove(&peer);
    }

    pub fn push(&self, to: HostId, frame: Blob) {
        let mut slots = self.slots();
        let Some(slot) = slots.get(&to) else { return };
        // A send fails only if the link has just ended, which is reported by itself.
        if let Ok(share) = slot.room.clone().try_acquire_many_owned((frame.len() + FRAME_OVERHEAD) as u32) {
            let _ = slot.frames.send((frame, share));
        } else if let Some(slot) = slots.remove(&to) {
            let _ = slot.overflowed.send(());
        }
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<HostId, Slot>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
