//! All jobs, with totals that spare each decision a look at every one.

use std::collections::{HashMap, VecDeque};

use rangemap::RangeSet;

use super::job::{CallerId, Job, JobId, Lease};

/// The unfinished jobs with the same layers, which can share launches and tasks.
#[derive(Debug, Default)]
pub(crate) struct Class {
    /// `None` for jobs that apply a function.
    pub(crate) layers: Option<usize>,
    /// Pieces: all of them, those that are pending, and those in leases.
    pub(crate) size: usize,
    pub(crate) pending: usize,
    pub(crate) leased: usize,
    /// The jobs with pending pieces. Those of the caller that was served longest ago come first.
    waiting: VecDeque<(CallerId, JobId)>,
}

impl Class {
    pub(crate) fn waiting(&self) -> impl Iterator<Item = JobId> {
        self.waiting.iter().map(|&(_, job)| job)
    }
}

#[derive(Debug, Default)]
pub(super) struct Jobs {
    by_id: HashMap<JobId, Job>,
    /// The one that was served longest ago comes first.
    classes: Vec<Class>,
    /// Callers whose jobs have got a result.
    pub(super) settled: Vec<CallerId>,
}

impl Jobs {
    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(super) fn get(&self, id: JobId) -> &Job {
        &self.by_id[&id]
    }

    pub(super) fn classes(&self) -> &[Class] {
        &self.classes
    }

    /// The next job with these layers to be served.
    pub(super) fn first(&self, layers: Option<usize>) -> Option<&Job> {
        let class = self.classes.iter().find(|class| class.layers == layers)?;
        class.waiting().next().map(|id| self.get(id))
    }

    pub(super) fn insert(&mut self, job: Job) {
        if job.result().is_none() {
            let class = class_mut(&mut self.classes, job.layers());
            class.size += job.size();
            class.pending += job.size();
            class.waiting.push_back((job.caller(), job.id()));
        }
        self.by_id.insert(job.id(), job);
    }

    pub(super) fn remove(&mut self, id: JobId) -> RangeSet<usize> {
        assert!(self.get(id).result().is_some(), "a job stays while a lease is out");
        self.by_id.remove(&id).expect("it was just there").into_done()
    }

    /// Leases up to `most` pieces, which is at least one, of a job that has some pending.
    pub(super) fn lease(&mut self, id: JobId, most: usize) -> Lease {
        self.change(id, |job| job.lease(most))
    }

    /// Every change to a job goes through here, to keep its class's totals.
    pub(super) fn change<T>(&mut self, id: JobId, change: impl FnOnce(&mut Job) -> T) -> T {
        let job = self.by_id.get_mut(&id).expect("a job stays until it is removed");
        let (pending, leased) = (job.pending(), job.leased());
        let changed = change(job);
        if pending + leased == 0 {
            return changed;
        }
        let class = class_mut(&mut self.classes, job.layers());
        class.pending = class.pending - pending + job.pending();
        class.leased = class.leased - leased + job.leased();
        match (pending, job.pending()) {
            (0, 1..) => class.waiting.push_front((job.caller(), id)),
            (1.., 0) => {
                let place = class.waiting().position(|waiting| waiting == id);
                class.waiting.remove(place.expect("it had pending pieces"));
            }
            _ => {}
        }
        if job.result().is_some() {
            class.size -= job.size();
            self.settled.push(job.caller());
            self.classes.retain(|class| class.size > 0);
        }
        changed
    }

    /// Moves this job's caller, and its class, behind the others.
    pub(super) fn end_turn(&mut self, id: JobId) {
        let (caller, layers) = (self.get(id).caller(), self.get(id).layers());
        let waiting = &mut class_mut(&mut self.classes, layers).waiting;
        if waiting.front().is_some_and(|&(first, _)| first == caller) {
            waiting.make_contiguous().sort_by_key(|&(other, _)| other == caller);
        }
        self.classes.sort_by_key(|class| class.layers == layers);
    }
}

fn class_mut(classes: &mut Vec<Class>, layers: Option<usize>) -> &mut Class {
    let index = classes.iter().position(|class| class.layers == layers).unwrap_or_else(|| {
        classes.push(Class { layers, ..Class::default() });
        classes.len() - 1
    });
    &mut classes[index]
}
