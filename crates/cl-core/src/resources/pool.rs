//! Queues that are reused.

use std::num::NonZeroUsize;
use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

use crate::lock::lock;
use crate::{Context, Queue, Result};

/// A queue's reference count beyond one is the number of its borrowers.
type Queues = Mutex<Vec<Arc<Queue>>>;

/// Up to a fixed number of queues on one device, created when needed and then kept.
#[derive(Debug)]
pub struct QueuePool {
    context: Context,
    limit: NonZeroUsize,
    create: fn(&Context) -> Result<Queue>,
    queues: Arc<Queues>,
}

/// A queue borrowed from a [`QueuePool`] until it is dropped.
#[derive(Debug)]
pub struct PooledQueue {
    queue: Arc<Queue>,
    pool: Weak<Queues>,
}

impl QueuePool {
    /// An empty pool.
    pub fn new(context: &Context, limit: NonZeroUsize) -> Self {
        Self { context: context.clone(), limit, create: Queue::new, queues: Arc::default() }
    }

    /// An empty pool of [profiling](Queue::with_profiling) queues.
    pub fn with_profiling(context: &Context, limit: NonZeroUsize) -> Self {
        Self { create: Queue::with_profiling, ..Self::new(context, limit) }
    }

    /// A queue that nobody has borrowed; at the limit, the one with the fewest borrowers.
    pub fn take(&self) -> Result<PooledQueue> {
        let mut queues = lock(&self.queues);
        let is_full = queues.len() == self.limit.get();
        let queue = match queues.iter().min_by_key(|queue| Arc::strong_count(queue)) {
            Some(queue) if is_full || Arc::strong_count(queue) == 1 => queue.clone(),
            _ => {
                let queue = Arc::new((self.create)(&self.context)?);
                queues.push(queue.clone());
                queue
            }
        };
        Ok(PooledQueue { queue, pool: Arc::downgrade(&self.queues) })
    }
}

impl PooledQueue {
    /// Takes the queue out of its pool, which will make another. Do this after a command has
    /// failed: on some drivers the failure stays with the queue.
    pub fn discard(self) {
        if let Some(queues) = self.pool.upgrade() {
            lock(&queues).retain(|queue| !Arc::ptr_eq(queue, &self.queue));
        }
    }
}

impl Deref for PooledQueue {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.queue
    }
}
