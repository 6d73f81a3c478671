//! Queues that are reused.

use std::num::NonZeroUsize;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use crate::{Context, Queue, Result, lock};

/// Up to a fixed number of queues on one device, created when needed and then kept.
#[derive(Debug)]
pub struct QueuePool {
    context: Context,
    limit: NonZeroUsize,
    /// The reference count beyond one is the number of borrowers.
    queues: Mutex<Vec<Arc<Queue>>>,
}

/// A queue borrowed from a [`QueuePool`] until it is dropped.
#[derive(Debug)]
pub struct PooledQueue(Arc<Queue>);

impl QueuePool {
    /// An empty pool.
    pub fn new(context: &Context, limit: NonZeroUsize) -> Self {
        Self { context: context.clone(), limit, queues: Mutex::default() }
    }

    /// A queue that nobody has borrowed; at the limit, the one with the fewest borrowers.
    pub fn take(&self) -> Result<PooledQueue> {
        let mut queues = lock(&self.queues);
        let least_used = queues.iter().min_by_key(|queue| Arc::strong_count(queue));
        let full = queues.len() == self.limit.get();
        if let Some(queue) = least_used.filter(|queue| full || Arc::strong_count(queue) == 1) {
            return Ok(PooledQueue(queue.clone()));
        }
        let queue = Arc::new(Queue::new(&self.context)?);
        queues.push(queue.clone());
        Ok(PooledQueue(queue))
    }
}

impl Deref for PooledQueue {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.0
    }
}
